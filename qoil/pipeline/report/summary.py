"""The results in words and as a table, for the terminal, the report and the model card."""

from typing import Any

SIGNIFICANCE = 0.05
COLUMNS = ("Policy", "Unassisted success", "95% interval", "Against base", "Median time")


def policies(results: dict[str, Any]) -> dict[str, Any]:
    own = {name: results[name] for name in ("base", "residual") if name in results}
    return own | results["others"]


def verdict(results: dict[str, Any]) -> str:
    residual = results["residual"]
    if "base" not in results:
        return f"The policy succeeded unassisted in {_rate(residual)} trials."
    test = residual["against_base"]
    if test["p_value"] >= SIGNIFICANCE:
        finding = "these trials do not show a difference"
    else:
        finding = "it is better" if test["gained"] > test["lost"] else "it is worse"
    return (
        f"The residual succeeded unassisted in {_rate(residual)} trials, and the base in {_rate(results['base'])}: "
        f"{finding} (p = {test['p_value']:.2g})."
    )


def rows(results: dict[str, Any]) -> list[tuple[str, ...]]:
    table: list[tuple[str, ...]] = []
    for name, score in policies(results).items():
        test, seconds = score.get("against_base"), score["median_seconds_to_success"]
        against = f"+{test['gained']} -{test['lost']}, p = {test['p_value']:.2g}" if test else ""
        interval = "{:.0%} to {:.0%}".format(*score["interval"])
        table.append((name, _rate(score), interval, against, "" if seconds is None else f"{seconds:.1f} s"))
    return table


def _rate(score: dict[str, Any]) -> str:
    return f"{score['successes']}/{score['trials']} ({score['successes'] / score['trials']:.0%})"
