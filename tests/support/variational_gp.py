"""The paper's way to fit: an ordinary GPyTorch variational GP, trained by Adam. It shares only our likelihoods."""

import gpytorch
import torch
from gpytorch.distributions import MultivariateNormal
from gpytorch.variational import CholeskyVariationalDistribution, VariationalStrategy
from linear_operator import to_linear_operator
from torch import Tensor

from rtgp import Experiment
from rtgp.likelihoods.adapter import GPyTorchLikelihood
from rtgp.likelihoods.base import Likelihood
from rtgp.likelihoods.choice import PROBIT_SCALE
from rtgp.models.base_prior import POSITION_BIAS_SD
from rtgp.models.sites import TrainingData


class VariationalGP(gpytorch.models.ApproximateGP):
    """Appendix A's prior on the log-odds, with an inducing point at each distinct stimulus."""

    def __init__(self, data: TrainingData, paired: bool, likelihood: Likelihood) -> None:
        distribution = CholeskyVariationalDistribution(len(data.distinct))
        super().__init__(VariationalStrategy(self, data.distinct, distribution, learn_inducing_locations=False))
        self.data, self.paired = data, paired
        self.likelihood = GPyTorchLikelihood(likelihood)
        correlation = gpytorch.kernels.RBFKernel(ard_num_dims=data.points.shape[-1] // (2 if paired else 1))
        self.kernel = gpytorch.kernels.ScaleKernel(
            correlation, outputscale_constraint=gpytorch.constraints.Interval(1, 4)
        )
        self.double()

    def forward(self, points: Tensor) -> MultivariateNormal:
        if self.paired:
            a, b = points.chunk(2, dim=-1)
            between = self.kernel(a, b).to_dense()
            differences = self.kernel(a).to_dense() + self.kernel(b).to_dense() - between - between.mT
            covariance = PROBIT_SCALE**2 * differences + POSITION_BIAS_SD**2
        else:
            covariance = PROBIT_SCALE**2 * self.kernel(points).to_dense()
        return MultivariateNormal(points.new_zeros(len(points)), to_linear_operator(covariance))

    def loss(self) -> Tensor:
        """Minus the evidence lower bound and the log hyperpriors."""
        count = len(self.data)
        bound = gpytorch.mlls.VariationalELBO(self.likelihood, self, count)(self(self.data.points), self.data.responses)
        lengths = self.kernel.base_kernel.lengthscale
        # GPyTorch adds the likelihood's hyperprior twice: through the bound's `likelihood`, and through the model's.
        duplicate = self.likelihood.template.hyperprior.log_prob(self.likelihood.raw).sum()
        return duplicate - count * bound - torch.distributions.InverseGamma(4.6, 1.0).log_prob(lengths).sum()

    @torch.no_grad()
    def probability(self, points: Tensor) -> Tensor:
        quadrature = gpytorch.utils.quadrature.GaussHermiteQuadrature1D(40).double()
        return quadrature(self.likelihood.likelihood.choice_probability, self.eval()(points))


def fit_by_adam(data: TrainingData, paired: bool, likelihood: Likelihood, steps: int, seed: int) -> VariationalGP:
    """One restart: length scales drawn from their prior, and a learning rate that steps down from 0.01."""
    torch.manual_seed(seed)
    model = VariationalGP(data, paired, likelihood)
    correlation = model.kernel.base_kernel
    correlation.lengthscale = torch.distributions.InverseGamma(4.6, 1.0).sample(correlation.lengthscale.shape).double()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [steps // 2, 3 * steps // 4])
    for _ in range(steps):
        optimizer.zero_grad()
        model.loss().backward()
        optimizer.step()
        schedule.step()
    return model


def apply_paper_settings(experiment: Experiment, model: str, priors: str = "paper") -> Experiment:
    """Appendix A's settings, and no floor at chance. `auto` is not in the paper, and keeps our defaults."""
    if model == "auto":
        return experiment.replace(model=model)
    link = "probit" if model in ("choice", "stacked") else "logit"
    settings = {"link": link, "kernel": "rbf", "priors": priors, "inference": "variational"}
    return experiment.replace(
        model=model, task="pair" if experiment.layout.is_comparison else "yes_no", goal={}, gp=settings
    )
