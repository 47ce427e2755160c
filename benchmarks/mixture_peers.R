# One chain of bayesm or JAGS, for benchmarks/mixture_peers.py. Arguments: the job as JSON, and a file for the draws.
# The file gets the CPU seconds after warm-up, then a row of means, variances and weights for each draw.
arguments <- commandArgs(TRUE)
job <- jsonlite::fromJSON(arguments[1])
K <- job$components
cpu <- function() sum(proc.time()[1:2])

by_bayesm <- function() {
  prior <- list(ncomp = K, Mubar = matrix(job$prior_mean[1]), A = matrix(job$prior_precision[1]),
                nu = job$variance_dof[1], V = matrix(job$variance_scale[1]), a = job$concentration)
  # It takes no start, and begins from allocations in turn. Data dealt out in that order start it at the mode.
  ranked <- sort(job$x)
  x <- ranked[order(order(rep_len(1:K, length(ranked))))]
  total <- job$warmup + job$draws
  set.seed(job$seed)
  began <- cpu()
  capture.output(fit <- bayesm::rnmixGibbs(list(y = matrix(x)), prior, list(R = total, keep = job$thin, nprint = 0))$nmix)
  seconds <- (cpu() - began) * job$draws / total
  part <- function(read) t(sapply(fit$compdraw, function(draw) sapply(draw, read)))
  draws <- cbind(part(function(one) one$mu), part(function(one) one$rooti^-2), fit$probdraw)
  list(seconds, tail(unclass(draws), job$draws %/% job$thin))
}

by_jags <- function() {
  known <- !is.null(job$variances)
  model <- paste(
    "model { for (i in 1:length(x)) { z[i] ~ dcat(weight); x[i] ~ dnorm(mu[z[i]], tau[z[i]]) }",
    "for (k in 1:length(alpha)) { sigma2[k] <- 1 / tau[k];",
    if (known) "mu[k] ~ dnorm(alpha[k], lambda[k]) }"
    else "mu[k] ~ dnorm(alpha[k], lambda[k] * tau[k]); tau[k] ~ dgamma(nu[k] / 2, beta[k] / 2) }",
    if (is.null(job$weights)) "weight ~ ddirch(gamma)", "}")
  data <- Filter(length, list(x = job$x, alpha = job$prior_mean, lambda = job$prior_precision, nu = job$variance_dof,
                              beta = job$variance_scale, gamma = job$concentration, weight = job$weights, tau = 1 / job$variances))
  start <- Filter(length, list(mu = job$start$mu, tau = 1 / job$start$sigma2, weight = job$start$weight,
                               z = max.col(-abs(outer(job$x, job$start$mu, "-"))),
                               .RNG.name = "base::Mersenne-Twister", .RNG.seed = job$seed))
  chain <- rjags::jags.model(textConnection(model), data, start, n.adapt = job$warmup, quiet = TRUE)
  update(chain, job$warmup, progress.bar = "none")
  began <- cpu()
  draws <- rjags::jags.samples(chain, c("mu", "sigma2", "weight"), job$draws, progress.bar = "none")
  list(cpu() - began, do.call(cbind, lapply(draws, function(values) t(values[, , 1]))))
}

result <- if (job$peer == "bayesm") by_bayesm() else by_jags()
writeBin(c(result[[1]], t(result[[2]])), arguments[2])
