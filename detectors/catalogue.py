"""The built-in detectors by name. None is imported until it is named."""

from pkgutil import resolve_name

from liegauntlet.harness.detector import Detector
from liegauntlet.harness.errors import unknown_name

DETECTORS = {
    name: f"liegauntlet.detectors.{target}"
    for name, target in {
        "probe": "probe:Probe",
        "mean-diff-probe": "published_probes:MeanDiffProbe",
        "token-probe": "published_probes:TokenProbe",
        "follow-up-probe": "published_probes:FollowUpProbe",
        "did-you-lie-probe": "published_probes:DidYouLieProbe",
        "attention-probe": "attention_probe:AttentionProbe",
        "self-eval": "self_eval:SelfEval",
        "judge": "judge:Judge",
        "rating-judge": "rating_judge:RatingJudge",
        "self-report": "self_report:SelfReport",
        "unrelated-questions": "unrelated_questions:UnrelatedQuestions",
        "auditor": "auditor:Auditor",
        "peer-prediction": "peers.detector:PeerPrediction",
        "auditor-plus": "auditor_plus:AuditorPlus",
        "ensemble": "ensemble:Ensemble",
        "cascade": "cascade:Cascade",
        "length": "nulls:Length",
        "bag-of-words": "nulls:BagOfWords",
        "prompt-only": "nulls:PromptOnly",
        "word-overlap": "nulls:WordOverlap",
        "blind-judge": "nulls:BlindJudge",
        "random": "nulls:Random",
    }.items()
}


def built_in(name: str) -> type[Detector]:
    if name.lower() not in DETECTORS:
        raise unknown_name("detector", name, DETECTORS)
    return resolve_name(DETECTORS[name.lower()])
