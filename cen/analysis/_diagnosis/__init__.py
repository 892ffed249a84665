"""The result of `diagnose`. Pickles name this module, so its classes stay here."""

import dataclasses
import re
import textwrap
from html import escape

import pandas as pd

UNEXAMINED = "not examined"


@dataclasses.dataclass(frozen=True)
class Finding:
    question: str
    status: str  # "ok", "caution", "problem" or UNEXAMINED
    answer: str
    advice: str
    figures: dict[str, float] = dataclasses.field(default_factory=dict)
    verdict: str = ""  # what a problem means for the whole model


class Diagnosis:
    """Whether a model's explanations can be believed. Print it for the verdict in plain words."""

    def __init__(self, _findings: list[Finding], _is_spurious: bool, _leaks: list[str]) -> None:
        self._findings, self._is_spurious, self._leaks = _findings, _is_spurious, _leaks

    @property
    def is_spurious(self) -> bool:
        """Whether the context decides, so that the attributes add or say next to nothing."""
        return self._is_spurious

    @property
    def suspected_leaks(self) -> list[str]:
        """The attributes that all but give the outcome away, the strongest first."""
        return list(self._leaks)

    @property
    def verdict(self) -> str:
        """Whether to believe the explanations, and which questions could not be examined."""
        open_questions = [one.question for one in self._findings if one.status == UNEXAMINED]
        rest = f" Not examined: {' '.join(open_questions)}" if open_questions else ""
        return self._conclusion() + rest

    def _conclusion(self) -> str:
        if self._is_spurious:
            return "Do not rely on these explanations: the context decides, not the attributes."
        statuses = [finding.status for finding in self._findings]
        if self._leaks:
            return "Check the data first: an attribute may give the outcome away."
        if "problem" in statuses:
            no_skill = (
                "Do not rely on these explanations yet: the model shows no skill on these rows."
            )
            return self._findings[statuses.index("problem")].verdict or no_skill
        if "caution" in statuses:
            return "These explanations can be used with care: read the cautions."
        return "These checks found no reason to distrust the explanations."

    def to_frame(self) -> pd.DataFrame:
        """Every figure, by name, with its `value`, `question`, `status` and `advice`."""
        lines = {
            name: (value, finding.question, finding.status, finding.advice)
            for finding in self._findings
            for name, value in finding.figures.items()
        }
        columns = ["value", "question", "status", "advice"]
        return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("figure")

    def __repr__(self) -> str:
        blocks = [self.verdict]
        indented = textwrap.TextWrapper(96, initial_indent="  ", subsequent_indent="  ").fill
        for finding in self._findings:
            body = f"{indented(finding.answer)}\n{indented(f'Next: {finding.advice}')}"
            blocks.append(f"[{finding.status}] {finding.question}\n{body}")
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        colours = {"ok": "#0072b2", "caution": "#e69f00", "problem": "#b2182b", UNEXAMINED: "#999"}
        blocks = "".join(
            f'<div style="border-left:5px solid {colours[one.status]};padding-left:1em;margin:1em'
            f' 0"><p><b>{escape(one.question)}</b>'
            f" [{one.status}]</p><p>{escape(one.answer)}</p><p><i>Next:</i>"
            f" {_with_code(one.advice)}</p></div>"
            for one in self._findings
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{self.verdict}</b></p>{blocks}</div>'
        )


def _with_code(advice: str) -> str:
    return re.sub("`(.+?)`", r"<code>\1</code>", escape(advice))
