"""The results in words and as a table, for the terminal, the report and the model card."""

from typing import Any

SIGNIFICANCE = 0.05
ROWS = ("base", "demos_only", "residual", "distilled")
COLUMNS = ("Policy", "Unassisted success", "95% interval", "Against base", "Median time")
COST_COLUMNS = ("Stage", "Episodes", "Minutes in control", "Minutes watching")


def policies(results: dict[str, Any]) -> dict[str, Any]:
    own = {name: results[name] for name in ROWS if name in results}
    return own | results["others"]


def verdict(results: dict[str, Any]) -> str:
    """The gain from takeovers is counted from the better of the base and the demos alone."""
    if "residual" not in results:
        return f"The base alone succeeded unassisted in {_rate(results['base'])} trials."
    residual, words = results["residual"], {"base": "the base", "demos_only": "the residual from the demos alone"}
    if not (rivals := [name for name in words if name in results]):
        return f"The policy succeeded unassisted in {_rate(residual)} trials."
    best = max(rivals, key=lambda name: results[name]["successes"])
    test = residual[f"against_{best}"]
    if test["p_value"] >= SIGNIFICANCE:
        finding = "too close to call"
    else:
        finding = "it is better" if test["gained"] > test["lost"] else "it is worse"
    return (
        f"The residual succeeded unassisted in {_rate(residual)} trials, and {words[best]} in {_rate(results[best])}: "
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


def cost(results: dict[str, Any], fps: int) -> list[tuple[str, ...]]:
    """The operator's whole cost of this residual."""
    online, parts = results["online"], dict[str, tuple[int, ...]]()
    if demos := results.get("demos"):
        parts["Demos"] = demos["episodes"], demos["steps"], 0
    parts["Online"] = online["episodes"], online["operator_steps"], max(online["steps"] - online["operator_steps"], 0)
    parts["In all"] = tuple(map(sum, zip(*parts.values(), strict=True)))
    return [
        (name, str(count), *(f"{each / fps / 60:.1f}" for each in steps)) for name, (count, *steps) in parts.items()
    ]


def _rate(score: dict[str, Any]) -> str:
    return f"{score['successes']}/{score['trials']} ({score['successes'] / score['trials']:.0%})"
