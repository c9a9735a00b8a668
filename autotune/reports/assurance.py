"""How far a result can be trusted, for a finished session, the Results tab and the report alike."""

from typing import Any

from markupsafe import Markup

from autotune.reports import markup
from autotune.reports.labels import verdict, verification


def assurance(result: dict[str, Any]) -> Markup:
    """From a Result's or a Finding's JSON. What an older release stored lacks some of the fields."""
    verified, stop_reason = result.get("verified"), result.get("stop_reason")
    return markup.join(
        markup.notice(verdict(result), "good" if result["best"] and result["confirmed"] else "warn"),
        *(markup.notice(warning, "warn") for warning in result.get("warnings", ())),
        result["best"] and verified is not None and markup.hint(verification(verified)),
        stop_reason and markup.hint(f"Why the search ended: {stop_reason}."),
    )
