"""The words by which columns and rows are recognised, in lower case without punctuation."""

import re

STUDY = ("study", "study id", "study name", "paper", "publication", "reference", "author", "source")
CONDITION = re.compile(
    r"conditions?|treatments?|(treatment|experimental|study|dose) (group|arm)|arm|genotype|strain"
    r"|dose|drug|diet|group"
)
# A level with one of these names shows that its column sets conditions apart.
CONTROL = re.compile(r"controls?|ctrl|vehicle|sham|placebo|mock|(un)?treated|wt|wild ?type|ko")
VARIABLE = (
    *("variable", "var", "observable", "observable id", "analyte", "species", "marker", "measure"),
    *("cell type", "celltype", "phenotype", "population", "compartment", "gene", "protein"),
    *("cytokine", "metabolite", "readout", "quantity", "parameter", "state", "name", "type"),
)
PLAIN_VALUE = ("value", "values", "measurement")
VALUE = (
    *(*PLAIN_VALUE, "observation", "observed", "result", "count", "counts"),
    *("mean", "average", "y", "dv", "concentration", "conc", "level", "amount", "response"),
)
UNIT = ("unit", "units")
TIME_UNIT = ("time unit", "time units")
CENSORING = ("censoring", "censored")
SAMPLE_SIZE = ("sample size", "n mice", "n animals", "number of mice", "number of animals")
DOSE_RECORD = ("amt", "rate", "ii", "addl", "ss")
INDEX = ("", "index", "row", "no", "nr")
TOTAL = re.compile(r"(grand |sub)?(totals?|sums?)|means?|averages?|avg")
SUMMARY = re.compile(rf"{TOTAL.pattern}|medians?|sd|sem|n|min|max")

# Columns that name a group, even when they are filled with numbers.
_LABEL = re.compile(
    r"(mouse|rat|animal|subject|patient|participant|donor|individual|replicate|rep|repeat|batch"
    r"|well|plate|cage|litter|run|trial|sample|experiment|exp|lab|laboratory|site|cohort|series"
    r"|trajectory|dataset|slice|section)( ?(id|no|nr|num|number))?"
    r"|(.* )?id|sex|pmid|doi|citation|notes?|comments?|remarks?"
)


def is_label_name(key: str) -> bool:
    """Whether a column of this name holds labels, whatever its cells look like."""
    named = key in (*STUDY, "variable", "condition", "treatment", "group", "genotype", "dose")
    return named or bool(_LABEL.fullmatch(key))
