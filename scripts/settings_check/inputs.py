"""The texts that every checkpoint is given, and the form of the results."""

from typing import Any

from numpy.typing import NDArray

# An array for each record.
Results = list[NDArray[Any]]

# The length that a plain encoder is run at, since its files set none.
ENCODER_LENGTH = 33
CANDIDATES = 5
MAX_ANSWER_LENGTH = 30

SHORT = [
    "Snow fell.",
    "The Café in Ouagadougou, 熊猫吃竹子。",
    " a ferryboat was cold and quiet ",
    "``Ｗho''  left\tin 1987, ﬁne?",
    "use [SEP] and <s> or <query> here",
]
LONG = [
    "The ferry left at dawn. It was early, and the harbour was still cold and quiet. " * 4 + "Who won?",
    "The library opens at nine on Tuesday and is closed on Monday. " * 7 + "Why is it late?",
]
TEXTS = SHORT + LONG
# Which text gets the odd token depends on which is the longer.
PAIRS = [
    (SHORT[0], SHORT[1]),
    (SHORT[0], LONG[0]),
    (LONG[0], SHORT[0]),
    (LONG[0], LONG[1]),
    (LONG[1], LONG[0]),
    (LONG[0], LONG[0]),
]
# These heads read a long text in windows, for which transformers has no one rule.
SENTENCES = ["The ferry left at dawn", "Who won the race"]
QUESTIONS = [("Who won?", "The soup is cold"), ("When?", "The ferry left at dawn")]
MASKED = ["The ferry {} at dawn.", "{} fell."]
