"""The losses, each a pure function that gives one value for each token or pair. A batch's loss is their mean."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def preference_loss(margin: Tensor, smoothing: float) -> Tensor:
    """-(1 - s) log sigmoid(d) - s log sigmoid(-d)"""
    return -(1 - smoothing) * logsigmoid(margin) - smoothing * logsigmoid(-margin)


def reward_loss(chosen: Tensor, rejected: Tensor, smoothing: float, centring: float) -> Tensor:
    """The preference loss of r_chosen - r_rejected, plus c (r_chosen + r_rejected)^2."""
    return preference_loss(chosen - rejected, smoothing) + centring * (chosen + rejected) ** 2


def dpo_loss(chosen: Tensor, rejected: Tensor, beta: float, smoothing: float) -> Tensor:
    """The preference loss of beta (x_chosen - x_rejected), where x is a whole reply's log pi - log pi_ref."""
    return preference_loss(beta * (chosen - rejected), smoothing)


def advantages(rewards: Tensor) -> Tensor:
    """(r - mean) / (standard deviation + 1e-4) within each row of [prompts, samples]."""
    return (rewards - rewards.mean(dim=1, keepdim=True)) / (rewards.std(dim=1, keepdim=True) + 1e-4)


def cispo_loss(logprobs: Tensor, old: Tensor, advantage: Tensor, cap: float) -> Tensor:
    """-stopgrad(min(rho, cap)) A log pi, where rho = pi / pi_old."""
    return -(logprobs - old).exp().clamp(max=cap).detach() * advantage * logprobs


def grpo_loss(logprobs: Tensor, old: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-min(rho A, clip(rho, 1 - e, 1 + e) A)"""
    ratio = (logprobs - old).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def kl_penalty(logprobs: Tensor, old: Tensor, reference: Tensor) -> Tensor:
    """rho (exp(-x) + x - 1), where x = log pi - log pi_ref. With rho, its gradient is that of KL(pi || pi_ref)."""
    log_ratio = logprobs - reference
    return (logprobs - old).exp() * ((-log_ratio).exp() + log_ratio - 1)


def sampler_weight(log_ratio: Tensor, cap: float = 2.0) -> Tensor:
    """min(pi_old / pi_sampler, cap), for tokens that another engine drew with slightly other probabilities."""
    return log_ratio.exp().clamp(max=cap)
