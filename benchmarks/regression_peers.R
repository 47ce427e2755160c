# Times R on one data set, for benchmarks/regression.py. Arguments: file, rows, predictors, clock, tasks.
# Prints a line for each peer: task, interface, name, seconds, and the first slope.
arguments <- commandArgs(TRUE)
n <- as.integer(arguments[2])
p <- as.integer(arguments[3])
responses <- c("linear", "poisson", "logistic", "spread", "inflated")
values <- matrix(readBin(arguments[1], "double", n * (p + length(responses))), n)
colnames(values) <- c(paste0("x", 1:p), responses)
frame <- as.data.frame(values)
X <- values[, 1:p]
X1 <- cbind(1, X)
terms <- paste(colnames(X), collapse = " + ")
model <- function(response, zero = "") as.formula(paste(response, "~", terms, zero))
now <- function() if (arguments[4] == "cpu") sum(proc.time()[1:2]) else proc.time()[[3]]

timed <- function(task, interface, name, work) {
  if (!task %in% arguments[-(1:4)]) return(invisible())
  batch <- function(count) {
    began <- now()
    for (i in seq_len(count)) slope <<- work()
    (now() - began) / count
  }
  slope <- NA
  count <- 1
  while ((first <- batch(count)) * count < 0.05) count <- count * 4
  best <- min(first, replicate(if (first > 1) 1 else 4, batch(count)))
  cat(task, interface, name, best, slope, sep = "\t", fill = 1000)
}
with_errors <- function(fit, dispersion) {
  se <- sqrt(dispersion * diag(chol2inv(fit$qr$qr)))
  fit$coefficients[[2]]
}
for (package in c("leaps", "glmnet", "MASS", "pscl")) suppressMessages(loadNamespace(package))

f <- model("linear")
y <- frame$linear
timed("linear", "formula", "R lm", function() coef(summary(lm(f, frame)))[2, 1])
timed("linear", "arrays", "R lm.fit", function() {
  fit <- lm.fit(X1, y)
  with_errors(fit, sum(fit$residuals^2) / fit$df.residual)
})
timed("stepwise", "arrays", "R leaps", function() {
  which.min(summary(leaps::regsubsets(X, y, nvmax = p, method = "forward"))$bic)
  NA
})
if (n < 10000) timed("stepwise", "arrays", "R step", function() {
  step(lm(linear ~ 1, frame), f, trace = 0)
  NA
})
timed("lasso", "arrays", "R cv.glmnet", function() {
  glmnet::cv.glmnet(X, y, nfolds = 10, type.gaussian = "covariance")
  NA
})
for (task in c("poisson", "logistic")) {
  f <- model(task)
  y <- frame[[task]]
  family <- if (task == "poisson") poisson() else binomial()
  timed(task, "formula", "R glm", function() coef(summary(glm(f, family, frame)))[2, 1])
  timed(task, "arrays", "R glm.fit", function() with_errors(glm.fit(X1, y, family = family), 1))
}
f <- model("spread")
timed("negative binomial", "formula", "MASS glm.nb", function() coef(summary(MASS::glm.nb(f, frame)))[2, 1])
f <- model("inflated", "| x1 + x2")
timed("zero-inflated", "formula", "pscl zeroinfl", function() coef(pscl::zeroinfl(f, frame))[[2]])
