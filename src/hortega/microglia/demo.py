"""The whole analysis on the bundled study, with its input files to copy and edit."""

from hortega.core.storage import PathLike
from hortega.core.workers import Workers
from hortega.microglia import recipes, study
from hortega.report.folder import Folder
from hortega.report.parts import CodeBlock, File, Section, TableBlock
from hortega.workflow.analysis import Analysis, publish, run

HALVED_SWITCHING = "at t = 3: s_21 = s_21/2"


def demo(out: PathLike, *, seed: int = 1, workers: Workers = None) -> Analysis:
    """Fit the mechanistic model and both discovered ones to the raw counts, and report on them."""
    folder = Folder(out)
    models = {
        "mechanistic": study.MODEL_FILE,
        "SINDy": recipes.sindy_de,
        "DBN": recipes.esindy_dbn,
    }
    analysis = run(
        study.DATA_FILE,
        models,
        until=50,
        scenarios=HALVED_SWITCHING,
        validation=study.VALIDATION_FILE,
        seed=seed,
        workers=workers,
    )
    command = f"hortega demo --out again --seed {seed}"
    return publish(analysis, folder, "Microglia after a stroke", extra=[_about()], command=command)


def _about() -> Section:
    inputs = {
        study.DATA_FILE: "The counts.",
        study.MODEL_FILE: "The mechanistic model.",
        study.VALIDATION_FILE: "The counts at day 35.",
    }
    return Section(
        "About this study",
        [
            "After a stroke, microglia near the injury become inflammatory (M1) or repairing (M2). "
            "Amato and Arnold gathered counts of both from eight studies in mice, and proposed the "
            "mechanistic model (arXiv:2403.15284) and the two ways of finding equations in the "
            "data (arXiv:2404.10915). They fit the means; here all three are judged on each "
            "study's own values. The scenario halves the switching from M2 to M1 from day 3.",
            TableBlock(study.studies(), "studies", "The studies."),
            "To analyse your own data, copy these files, edit them, and run:",
            CodeBlock(
                f"hortega run {study.DATA_FILE.name} {study.MODEL_FILE.name} --out my-results"
            ),
            *(File(path.name, path.read_bytes(), caption) for path, caption in inputs.items()),
        ],
    )
