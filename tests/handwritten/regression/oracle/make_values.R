# Simulates data, and records what R makes of it in values.json, so that the tests need no R.
# Run in this folder: Rscript make_values.R. Needs car, lmtest, leaps, glmnet, boot, MASS, pscl, pROC, jsonlite.
set.seed(20)
first <- function(x) unname(head(x, 6))  # Of per-row values, a few rows are enough.
bare <- function(x) unname(as.matrix(x))

# Linear models ------------------------------------------------------------------------------------------------

n <- 120
lin <- data.frame(x = rnorm(n, 5, 2), u = rnorm(n), v = runif(n), q = rnorm(n), w = runif(n, 0.5, 3))
lin$z <- 0.4 * lin$x + rnorm(n)
lin$proxy <- lin$x + 2 * lin$u + rnorm(n, sd = 1.4)  # Enters first, and leaves once x and u are in.
lin <- round(lin, 3)
lin$g <- sample(c("a", "b", "c"), n, TRUE)
lin$y <- round(1 + lin$x + 2 * lin$u + (lin$g == "b") * (1 + 0.3 * lin$x) + rnorm(n, sd = 1.5), 3)
lin$fold <- sample(rep(1:7, length.out = n))
new <- data.frame(x = c(1, 5, 12), z = c(0, 2, 3), u = c(-1, 0, 2), v = c(0.1, 0.5, 2), g = c("c", "a", "b"), w = c(1, 2, 0.5))

linear <- function(formula, rows, weighted = FALSE) {
  d <- lin[seq_len(rows), ]
  d$prior <- if (weighted) d$w else 1
  ordered <- terms(as.formula(formula))
  fit <- lm(ordered, d, weights = prior)
  s <- summary(fit)
  held_out <- sapply(1:7, function(f) {
    test <- d[d$fold == f, ]
    weighted.mean((test$y - predict(lm(ordered, d[d$fold != f, ], weights = prior), test))^2, test$prior)
  })
  list(
    formula = formula, rows = rows, weighted = weighted, table = bare(cbind(coef(s), confint(fit, level = 0.9))),
    cov = bare(vcov(fit)), anova = bare(anova(fit)), sigma = s$sigma, r_squared = s$r.squared,
    adjusted_r_squared = s$adj.r.squared, f = unname(s$fstatistic), leverage = first(hatvalues(fit)),
    fitted = first(fitted(fit)), response = first(resid(fit)), pearson = first(resid(fit, "pearson")),
    internal = first(rstandard(fit)), external = first(rstudent(fit)),
    predictive = first(rstandard(fit, type = "predictive")), press = sum(rstandard(fit, type = "predictive")^2),
    log_likelihood = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), short_aic = extractAIC(fit)[2],
    short_bic = extractAIC(fit, k = log(rows))[2], folds = held_out,
    confidence = bare(predict(fit, new, interval = "confidence", level = 0.9)),
    prediction = bare(predict(fit, new, interval = "prediction", weights = if (weighted) new$w else 1))
  )
}

fit <- lm(y ~ x + z + g + u, lin)
small <- lm(y ~ x + u, lin)
hypothesis <- function(...) unlist(car::linearHypothesis(fit, ...)[2, c("F", "Pr(>F)")], use.names = FALSE)
durbin_watson <- function(rows) sapply(c("greater", "less", "two.sided"), USE.NAMES = FALSE, function(side) {
  test <- lmtest::dwtest(y ~ x + z + g + u, data = lin[seq_len(rows), ], alternative = side, iterations = 500)
  unname(c(test$statistic, test$p.value))
})
pdf(NULL)
checks <- list(
  x_is_1 = hypothesis("x = 1"), combination = hypothesis("2*x - gb = 0.5"), joint = hypothesis(c("z = 0", "u = 2")),
  partial = unlist(anova(small, fit)[2, ], use.names = FALSE), vif = unname(car::vif(fit)[, 1]),
  vif_by_column = unname(diag(solve(cor(model.matrix(fit)[, -1])))), correlations = bare(cor(model.matrix(fit)[, -1])),
  added_variable = bare(head(car::avPlot(fit, "z"))), cp = extractAIC(small, scale = sigma(fit)^2)[2],
  press = n * boot::cv.glm(lin, glm(y ~ x + z + g + u, data = lin))$delta[1],
  durbin_watson = lapply(list("12" = 12, "40" = 40, "120" = 120), function(rows) t(durbin_watson(rows)))
)

scope <- y ~ proxy + x + u + v + q + g + x:g
by_f <- function(direction) {
  model <- lm(if (direction == "backward") scope else y ~ 1, lin)
  steps <- list()
  take <- function(action, tests, pick, wanted) {
    row <- pick(tests$`Pr(>F)`)
    if (!length(row) || !wanted(tests$`Pr(>F)`[row])) return(FALSE)
    term <- rownames(tests)[row]
    model <<- update(model, paste(". ~ .", if (action == "add") "+" else "-", term))
    steps[[length(steps) + 1]] <<- list(action = action, term = sub("g:x", "x:g", term), values = unlist(tests[row, c(1, 5, 6, 3)], use.names = FALSE))
    TRUE
  }
  repeat {
    if (direction != "forward") while (take("drop", drop1(model, test = "F"), which.max, function(p) p > 0.1)) {}
    if (direction == "backward" || !take("add", add1(model, scope, test = "F"), which.min, function(p) p < 0.05)) break
  }
  steps
}

X <- as.matrix(lin[c("proxy", "x", "z", "u", "v", "q")])
subsets <- summary(leaps::regsubsets(X, lin$y))
sd_n <- function(y) sqrt(mean((y - mean(y))^2))
penalties <- c(900, 300, 60, 10, 1, 0.1)
net <- function(alpha, rows, standardize) {
  # glmnet's penalty is per row; for ridge it is also relative to the response's standard deviation.
  lambda <- if (alpha == 1) penalties / (2 * n) else penalties * sd_n(lin$y[rows]) / n
  glmnet::glmnet(X[rows, ], lin$y[rows], alpha = alpha, lambda = lambda, standardize = standardize, thresh = 1e-28, maxit = 1e8)
}
penalised <- function(alpha, standardize) {
  errors <- matrix(0, n, length(penalties))
  for (f in 1:7) errors[lin$fold == f, ] <- (lin$y[lin$fold == f] - predict(net(alpha, lin$fold != f, standardize), X[lin$fold == f, ]))^2
  list(method = if (alpha == 1) "lasso" else "ridge", standardize = standardize,
       path = t(bare(coef(net(alpha, seq_len(n), standardize)))), error = colMeans(errors))
}
cv <- glmnet::cv.glmnet(X, lin$y, lambda = penalties / (2 * n), foldid = lin$fold, thresh = 1e-28, maxit = 1e8)

# Generalized linear models ------------------------------------------------------------------------------------

# Every mean lies between 0 and 1, so that every family can take every link.
m <- 150
gen <- round(data.frame(x = runif(m), z = runif(m), o = runif(m, 0, 0.02), t = runif(m, 0.5, 4)), 3)
gen$g <- sample(c("a", "b", "c"), m, TRUE)
gen$w <- sample(1:3, m, TRUE)
gen$trials <- sample(3:12, m, TRUE)
mu <- 0.3 + 0.2 * gen$x + 0.08 * (gen$g == "b")
gen$gaussian <- round(rnorm(m, mu, 0.08), 4)
gen$binomial <- rbinom(m, 1, mu)
gen$poisson <- rpois(m, mu)
gen$gamma <- round(rgamma(m, 12, 12 / mu), 4)
gen$inverse_gaussian <- round(rlnorm(m, log(mu), 0.25), 4)
gen$successes <- rbinom(m, gen$trials, mu)
rate <- gen$t * exp(0.3 + gen$x + 0.4 * (gen$g == "b"))
gen$spread <- rnbinom(m, size = 2, mu = rate)
gen$inflated <- rpois(m, rate) * rbinom(m, 1, plogis(1.5 - 2 * gen$z))
ahead <- data.frame(x = c(0.1, 0.9), z = c(0.3, 0.8), g = c("c", "b"), o = c(0, 0.01), t = c(1, 10))

tight <- glm.control(epsilon = 1e-15, maxit = 500)
families <- list(gaussian = gaussian, binomial = binomial, poisson = poisson, gamma = Gamma, inverse_gaussian = inverse.gaussian)
quasi <- list(quasibinomial = quasibinomial, quasipoisson = quasipoisson)
links <- c(identity = "identity", log = "log", logit = "logit", probit = "probit", cloglog = "cloglog",
           inverse = "inverse", inverse_squared = "1/mu^2", sqrt = "sqrt")
polished <- function(formula, family, d) {
  # R stops on the change in deviance, which pins the coefficients to only half of its digits.
  start <- qr.solve(model.matrix(formula, d), rep(family$linkfun(0.4), m))
  for (round in 1:25) start <- coef(fit <- glm(formula, family, d, weights = prior, start = start, control = tight))
  stopifnot(fit$converged, !fit$boundary)
  fit
}
common <- function(fit) {
  link <- predict(fit, ahead, se.fit = TRUE)
  mean <- predict(fit, ahead, type = "response", se.fit = TRUE)
  ends <- fit$family$linkinv(link$fit + outer(link$se.fit, c(-1, 1) * qnorm(0.975)))
  list(
    table = bare(coef(summary(fit))), deviance = deviance(fit), null_deviance = fit$null.deviance,
    dispersion = summary(fit)$dispersion, pearson = sum(resid(fit, "pearson")^2), log_likelihood = c(logLik(fit)),
    aic = AIC(fit), bic = BIC(fit), fitted = first(fitted(fit)), link = bare(cbind(link$fit, link$se.fit)),
    mean = bare(cbind(mean$fit, mean$se.fit, t(apply(ends, 1, sort)))),
    residuals = list(pearson = first(resid(fit, "pearson")), deviance = first(resid(fit, "deviance")), anscombe = anscombe(fit))
  )
}
anscombe <- function(fit) sapply(1:6, function(i) {
  v <- fit$family$variance
  mu <- fitted(fit)[[i]]
  area <- integrate(function(u) v(u)^(-1 / 3), mu, fit$y[[i]], rel.tol = 1e-10)$value
  sqrt(fit$prior.weights[[i]]) * area / v(mu)^(1 / 6)
})
generalized <- function(family, link, response = family, terms = c("x", "g"), offset = "offset(o)", weighted = TRUE) {
  d <- gen
  d$prior <- if (weighted) d$w else 1
  fits <- lapply(0:length(terms), function(count) {
    formula <- reformulate(c("1", head(terms, count), offset), response = str2lang(response))
    polished(formula, c(families, quasi)[[family]](link = make.link(links[[link]])), d)
  })
  fit <- fits[[length(fits)]]
  test <- if (family %in% c("binomial", "poisson")) "Chisq" else "F"
  c(common(fit), list(
    family = family, link_name = link, weighted = weighted,
    formula = paste(response, "~", paste(c(terms, offset), collapse = " + ")),
    anova = bare(do.call(anova, c(fits, test = test))), null_test = unlist(lmtest::lrtest(fits[[1]], fit)[2, 3:5], use.names = FALSE),
    intervals = if (family %in% names(quasi)) bare(confint.lm(fit))
  ))
}
grid <- expand.grid(link = names(links), family = names(families), stringsAsFactors = FALSE)
glms <- c(
  unname(Map(generalized, grid$family, grid$link)),
  list(
    generalized("binomial", "logit", "cbind(successes, trials - successes)", weighted = FALSE),
    generalized("binomial", "probit", "cbind(successes, trials - successes)"),
    generalized("poisson", "log", "spread", c("x", "g", "x:g"), "offset(log(t))", weighted = FALSE),
    generalized("gamma", "inverse", offset = NULL, weighted = FALSE)
  )
)
quasi_glms <- list(
  generalized("quasipoisson", "log", "spread", c("x", "g", "x:g"), "offset(log(t))", weighted = FALSE),
  generalized("quasipoisson", "sqrt", "poisson"), generalized("quasipoisson", "identity", "gamma"),
  generalized("quasibinomial", "logit", "cbind(successes, trials - successes)", weighted = FALSE),
  generalized("quasibinomial", "probit", "cbind(gamma, t / 4)"), generalized("quasibinomial", "logit", "z"),
  generalized("quasibinomial", "cloglog", "binomial")
)

gen$prior <- 1
counted <- glm(spread ~ x + g + offset(log(t)), poisson, gen, control = tight)
negative_binomial <- function(weighted, link = "log") {
  model <- function(terms) reformulate(c(terms, if (link == "log") "offset(log(t))"), "spread")
  d <- gen
  d$prior <- if (weighted) d$w else 1
  fitting <- function(formula) {
    once <- function(...) do.call(MASS::glm.nb, list(formula, d, weights = d$prior, link = link, control = glm.control(1e-13, 200), ...))
    fit <- once()
    for (round in 1:10) fit <- once(start = coef(fit), init.theta = fit$theta)
    fit
  }
  fit <- fitting(model(c("x", "g")))
  # glm.nb ends its search for theta early, and reports the standard error from one step before.
  theta <- MASS::theta.ml(fit$y, fitted(fit), weights = d$prior, limit = 100, eps = 1e-12)
  plain <- glm(model(c("x", "g")), poisson(link), d, weights = prior, control = tight)
  c(common(fit), list(
    weighted = weighted, link_name = link, formula = deparse(model(c("x", "g"))), kappa = c(theta), kappa_se = attr(theta, "SE"),
    against_poisson = 2 * c(logLik(fit) - logLik(plain)), anova = bare(suppressWarnings(anova(fit)))[, 1:4],
    against_smaller = unlist(lmtest::lrtest(fitting(model("x")), fit)[2, 3:5], use.names = FALSE)
  ))
}

zero_inflated <- function(formula, weighted) {
  d <- gen
  d$prior <- if (weighted) d$w else 1
  fit <- pscl::zeroinfl(as.formula(formula), d, weights = prior, reltol = 1e-16, x = TRUE)
  # pscl stops short of the maximum and differences its gradient coarsely. R's own symbolic derivatives do neither.
  both <- list(
    deriv3(~ log(exp(zeta) + exp(-exp(eta))) - log(1 + exp(zeta)), c("eta", "zeta"), function(eta, zeta, y) NULL),
    deriv3(~ y * eta - exp(eta) - log(1 + exp(zeta)), c("eta", "zeta"), function(eta, zeta, y) NULL)
  )
  A <- fit$x$count; B <- fit$x$zero; k <- seq_len(ncol(A)); theta <- coef(fit); zero <- fit$y == 0
  for (round in 1:6) {
    at <- lapply(both, function(f) attributes(f(c(A %*% theta[k]) + fit$offset$count, c(B %*% theta[-k]), fit$y)))
    g <- function(i) d$prior * ifelse(zero, at[[1]]$gradient[, i], at[[2]]$gradient[, i])
    h <- function(i, j) -d$prior * ifelse(zero, at[[1]]$hessian[, i, j], at[[2]]$hessian[, i, j])
    J <- rbind(cbind(t(A) %*% (h(1, 1) * A), t(A) %*% (h(1, 2) * B)), cbind(t(B) %*% (h(1, 2) * A), t(B) %*% (h(2, 2) * B)))
    theta <- theta + solve(J, c(t(A) %*% g(1), t(B) %*% g(2)))
  }
  own <- bare(cbind(coef(fit), sqrt(diag(vcov(fit)))))
  fit$coefficients <- list(count = theta[k], zero = theta[-k])
  fit$fitted.values <- predict(fit, d)
  fit$residuals <- sqrt(d$prior) * (fit$y - fit$fitted.values)
  list(
    formula = formula, weighted = weighted, pscl = own, table = bare(cbind(theta, sqrt(diag(solve(J))))),
    log_likelihood = c(logLik(fit)), aic = AIC(fit), pearson = first(resid(fit, "pearson")),
    mean = unname(predict(fit, ahead)), count = unname(predict(fit, ahead, "count")), zero = unname(predict(fit, ahead, "zero")),
    expected = first(colSums(d$prior * predict(fit, d, "prob")))
  )
}

cells <- expand.grid(A = c("a1", "a2"), B = c("b1", "b2", "b3"), C = c("c1", "c2", "c3", "c4"), stringsAsFactors = FALSE)
cells$n <- rpois(nrow(cells), 20 + 10 * (cells$A == "a1") * (cells$C == "c2"))
margins <- list(list(1, 2, 3), list(1, 2:3), list(2, c(1, 3)), list(3, 1:2), list(c(1, 3), 2:3), list(1:2, 2:3), list(1:2, c(1, 3)), list(1:2, c(1, 3), 2:3))
loglinear <- t(sapply(margins, function(margin) {
  fit <- loglin(xtabs(n ~ A + B + C, cells), margin, eps = 1e-12, iter = 1000, print = FALSE)
  c(fit$df, fit$lrt, pchisq(fit$lrt, fit$df, lower.tail = FALSE), fit$pearson)
}))

logistic <- polished(binomial ~ round(x, 1) + g, binomial(), gen)  # Rounded, so that scores tie.
curve <- pROC::roc(gen$binomial, round(fitted(logistic), 10), direction = "<", quiet = TRUE)

values <- list(
  made_by = R.version.string, lin = lin, new = new, gen = gen[names(gen) != "prior"], ahead = ahead, cells = cells,
  linear = list(
    linear("y ~ x", 30), linear("y ~ z + g + x", 120), linear("y ~ x * g + u", 120), linear("y ~ 0 + x + z", 60),
    linear("y ~ 0 + g + x", 60), linear("y ~ log(v) + I(x^2) + g", 120, weighted = TRUE), linear("y ~ poly(x, 3) + u:z", 120)
  ),
  checks = checks, selection = sapply(c("forward", "backward", "both"), by_f, simplify = FALSE),
  subsets = list(which = bare(subsets$which[, -1]), sse = subsets$rss, cp = subsets$cp, adjusted_r_squared = subsets$adjr2),
  penalties = penalties, penalised = list(penalised(1, TRUE), penalised(1, FALSE), penalised(0, TRUE), penalised(0, FALSE)),
  cv = list(error = cv$cvm, se = cv$cvsd, penalty = 2 * n * cv$lambda.min, penalty_1se = 2 * n * cv$lambda.1se),
  glms = glms, quasi = quasi_glms, rate_ratios = bare(exp(cbind(coef(counted), confint.default(counted)))),
  negative_binomial = unname(Map(negative_binomial, c(FALSE, TRUE, FALSE, TRUE), c("log", "log", "identity", "sqrt"))),
  zero_inflated = list(zero_inflated("inflated ~ x + g + offset(log(t)) | z", FALSE), zero_inflated("inflated ~ x + offset(log(t)) | 1", TRUE)),
  loglinear = loglinear,
  classification = list(
    confusion = bare(unclass(table(gen$binomial, fitted(logistic) >= 0.4))), area = c(pROC::auc(curve)),
    at = unlist(pROC::coords(curve, 0.4, ret = c("sensitivity", "specificity")), use.names = FALSE),
    sensitivity = rev(curve$sensitivities), specificity = rev(curve$specificities)
  )
)
lines <- sapply(names(values), function(name) {
  paste0('"', name, '":', jsonlite::toJSON(values[[name]], digits = I(13), dataframe = "columns", auto_unbox = TRUE, na = "null"))
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "values.json")
