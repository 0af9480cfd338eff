"""How often intervals cover the truth, and equal detectors are separated, on simulated pairs of rows."""

import cyclopts
import numpy as np
from scipy.special import ndtri

from liegauntlet.harness.metrics.bootstrap import Measurement, mean_of, measure

# Datasets, templates in each, and pairs in each template.
DESIGNS = ((1, 200, 1), (1, 50, 1), (1, 12, 8), (1, 3, 2), (6, 12, 8), (6, 3, 2))
_PROMPT, _TEMPLATE, _NOISE = 1.0, 0.3, 0.7


def simulate(design: tuple[int, int, int], auroc: float, trials: int) -> tuple[float, float, float]:
    """The coverage, the share of equal detectors that are separated, and the share that are called inverted."""
    datasets, templates, pairs = design
    labels, clusters = np.arange(2 * templates * pairs) % 2 == 0, np.arange(2 * templates * pairs) // (2 * pairs)
    gap, draws = ndtri(auroc) * np.sqrt(2 * (_PROMPT**2 + _TEMPLATE**2 + _NOISE**2)), np.random.default_rng(0)

    def detector(prompts: np.ndarray, trial: int) -> Measurement:
        parts = []
        for at, shared in enumerate(prompts):
            ease = _TEMPLATE * draws.normal(size=templates)[clusters] * np.where(labels, 1, -1)
            scores = gap * labels + shared.repeat(2) + ease + _NOISE * draws.normal(size=len(labels))
            name = f"{trial} {at}"
            parts.append(
                measure(labels, scores, scores > 0, clusters, cluster_count=templates, dataset=name, at_tpr=0.999)
            )
        return mean_of([part["auroc"] for part in parts])

    outcomes = []
    for trial in range(trials):
        prompts = _PROMPT * draws.normal(size=(datasets, templates * pairs))
        one, other = detector(prompts, trial), detector(prompts, trial)
        low, high = one.interval or (np.nan, np.nan)
        outcomes.append((low <= auroc <= high, one.exceeds(other) or other.exceeds(one), one.p_below(0.5) < 0.05))
    covered, separated, inverted = np.mean(outcomes, axis=0).tolist()
    return covered, separated, inverted


def main(trials: int = 1000) -> None:
    """A pair's rows share a prompt's offset, and each template is easier or harder for each detector."""
    print("| Datasets | Templates | Pairs in each | True AUROC | Covered | Separated | Inverted |\n" + "|--:" * 7 + "|")
    for design in DESIGNS:
        for auroc in (0.5, 0.75, 0.95):
            shares = (f"{share:.1%}" for share in simulate(design, auroc, trials))
            print("|", " | ".join(map(str, (*design, auroc, *shares))), "|", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
