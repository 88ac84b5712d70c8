"""What the measures suggest about a model, always with the rule's record on unseen graphs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from lidjax.report.overview import TERMS


@dataclasses.dataclass(frozen=True)
class Rule:
    measure: str = ""  # Without one, the answer is always yes.
    above: bool = True
    threshold: float = 0.0
    # Of so many graphs left out of the fit, those that it got right, and that a plain yes did.
    graphs: int = 0
    right: int = 0
    right_by_yes: int = 0

    def says(self, summary: Mapping[str, Any]) -> bool:
        return not self.measure or bool(summary[self.measure] > self.threshold) == self.above

    def in_words(self) -> str:
        if not self.measure:
            return "always yes"
        side = "above" if self.above else "at most"
        return f"yes if {TERMS[self.measure].name.lower()} is {side} {self.threshold:g}"


QUESTIONS = {"helps": "Will the graph beat an MLP?", "apart": "Keep own features apart?"}
# As experiments/beyond/advice.py fits them. A test holds the two together.
RULES = {
    "helps": Rule("adjusted_homophily", True, 0.009, graphs=15, right=11, right_by_yes=10),
    "apart": Rule("adjusted_homophily", False, 0.0057, graphs=15, right=11, right_by_yes=9),
}
