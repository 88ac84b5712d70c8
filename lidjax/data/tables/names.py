"""The names that people give to the columns of ids, ends, weights and labels."""

import re
from collections.abc import Sequence

EXAMPLES = {"edges": "source,target", "features": "id,x1,x2", "labels": "id,label"}
INDEX_NAMES = ("", "index", "Unnamed: 0")  # What pandas and R call a column of row numbers.

_THING = "(?:node|vertex|id|uid|name|index|idx|key)"
ID = f"{_THING}+"
EXACT_ID = "(?:node|vertex)(?:id)?|id"
WEIGHT = "(?:edge)?weights?"
# What is said about an edge itself: its own id, its strength, its time or its kind.
NO_END = "|".join(
    (
        f"(?:.*(?:edge|link|interaction|relationship)|row|record|rel|e){_THING}+|suid",
        f"{WEIGHT}|(?:combined)?score|rating|count|value|amount|confidence|distance",
        "(?:start|end|created|updated)?(?:time|timestamp|date|datetime|year)|createdat",
        "(?:edge|link|interaction|relation|relationship)?type|interaction|relation(?:ship)?",
    )
)

# From the most exact names to the loosest. The first rank that a table has wins.
LABEL_RANKS = (
    "(?:label|class)s?",
    f"{_THING}?(?:label|class)s?{_THING}*",
    f"{_THING}?(?:category|community|target)s?{_THING}*",
    ".+(?:label|class|target)",
    f"{_THING}?groups?{_THING}*|y",
)
LABEL = "|".join(LABEL_RANKS)
EXACT_LABEL = "label|class|target"
SPLIT = r"(?:.*split|k?fold|cvfold|partition|subset|.*masks?|(?:is)?(?:train|val|valid|test))\d*"


def _of_a_node(words: str) -> str:
    return f"{_THING}?(?:{words}){_THING}*"


_SENDER = "source|src|from|sender|origin|citing"
_RECEIVER = "target|tgt|dst|dest|destination|to|receiver|cited"
END_RANKS = (
    ("source|src", "target|tgt|dst"),
    (_of_a_node("source|src"), _of_a_node("target|tgt|dst|dest|destination")),
    (_of_a_node(_SENDER) + "|u", _of_a_node(_RECEIVER) + "|v"),
    (f"start{_THING}+|{_THING}start", f"end{_THING}+|{_THING}end"),
    (_of_a_node("head|subject"), _of_a_node("tail|object")),
)
# A bare "start" and "end" are as likely to be dates.
LOOSE_ENDS = (_of_a_node(f"{_SENDER}|start"), _of_a_node(f"{_RECEIVER}|end"))


def fits(pattern: str, name: str) -> bool:
    """Whether a name fits, whatever its case, its punctuation and any remark in parentheses."""
    return re.fullmatch(pattern, plain(name)) is not None


def plain(name: str) -> str:
    """As in "startid" for ":START_ID(Person)"."""
    return re.sub(r"(?<=\w)\s*\(.*\)|[\W_]", "", name[:60].casefold())


def columns_named(pattern: str, names: Sequence[str]) -> list[int]:
    """The columns whose names fit."""
    return [column for column, name in enumerate(names) if fits(pattern, name)]


def named_ends(
    names: Sequence[str], ranks: Sequence[tuple[str, str]] = END_RANKS
) -> tuple[int, int] | None:
    """The columns of the senders and the receivers, by the most exact names that are there."""
    for sender, receiver in ranks:
        senders, receivers = columns_named(sender, names), columns_named(receiver, names)
        if senders and receivers:
            return senders[0], receivers[0]
    return None


def are_a_pair(first: str, second: str) -> bool:
    """Whether two names are alike, as in gene1,gene2 or from_user,to_user or node_id,node_id."""
    both = f"{plain(first)},{plain(second)}"
    forms = (
        r"(..+)0,\1[1]",
        r"(..+)1,\1[2]",
        r"(..+)a,\1b",
        r"(...+)1(\D+),\1[2]\2",
        "v1,v2",
        rf"({ID}),\1",
    )
    stems = (
        rf"(?:{_SENDER}|start)(.+),(?:{_RECEIVER}|end)\1",
        rf"(.+)(?:{_SENDER}),\1(?:{_RECEIVER})",
    )
    return any(re.fullmatch(form, both) for form in (*forms, *stems))
