"""The bundled study of microglia after stroke, and the recipes of its two papers."""
