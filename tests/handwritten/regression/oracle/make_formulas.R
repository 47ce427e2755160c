# Simulates a table, and records in formulas.json what R's lm makes of each formula, so that the tests need no R.
# Run in this folder: Rscript make_formulas.R. Needs jsonlite.
library(splines)
set.seed(14)
n <- 60
d <- data.frame(
  x = round(runif(n, 0.5, 9), 2), z = round(rnorm(n), 2), k = sample(c(4, 6, 8, 10), n, TRUE),
  am = rbinom(n, 1, 0.5), vs = rbinom(n, 1, 0.5), flag = runif(n) < 0.5, yield = round(rexp(n) + 0.1, 2),
  g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("u", "v"), n, TRUE),
  band = sample(c("<25", "25-29", ">35", "old", "Young"), n, TRUE), lambda = rpois(n, 4), Sepal.Length = round(runif(n), 2)
)
d$gappy <- replace(round(rnorm(n), 2), sample(7:n, 12), NA)
d$y <- round(d$x + d$z * d$am + (d$g == "b") + rnorm(n), 2)
write.csv(d, "formulas.csv")
d <- read.csv("formulas.csv", row.names = 1, stringsAsFactors = TRUE)

right_sides <- readLines(textConnection(r"-(I((am==1)+(vs==1))
I((x>3)*(z>0) - (k==4))
I(-(x>3))
I(flag + am)
I(x>3 & x<6)
I(x<2 | x>7 & z>0)
I(!x>3)
I(!flag & am)
I(am + !vs + 1)
I(xor(flag, am))
I(-x^2)
I(2^-z)
I(1.1^x^0.5)
I(-k %% 3)
I(2 * x %/% 2)
I(z %% -0.5)
I(k %in% c(4, 8))
I(!k %in% 5:8)
I(g %in% c("a", "c") * x)
I(g == "b") + I(k != "6")
I(gappy > 0 | x > 4)
I(gappy > 0 & x > 4)
x > 3
x + z > 3
(x > 3) * z
I(x>3):z
0 + I(x>3) + z
flag:z
0 + flag + g
x %in% factor(k)
g + x %in% g
(x + z) %in% (g + h)
g/x
g/h/x
(g + h)/x
g/(x + z) - 1
g:h
g:h - 1
g:x + g:h
x:z + x:g
x:g + h - 1
g*h + x
g*h - g
h:g + g
(g + h + x)^2
(g + h + x)^3 - g:h:x
(x + z) * (g + h)
-1 + g + h
0 + x + 1
x - 0
. - gappy
band
log(yield) + lambda + Sepal.Length
log(x, 2) + log(base = 10, yield)
sqrt(x) + exp(z) + abs(z) + atan(x) + plogis(z)
round(x, 1) + floor(x) + ceiling(z)
pmin(x, 4) + pmax(gappy, 0, na.rm = TRUE)
ifelse(x > 3, x, 0)
ifelse(x > 6, "high", ifelse(x > 3, "mid", "low"))
ifelse(is.na(gappy), 0, gappy) + is.na(gappy)
ifelse(gappy > 0, 1, z)
ifelse(z > -1, z, NA)
poly(x, 3) + gappy
poly(x, degree = 2) * h
poly(x, 2, raw = TRUE)
poly(x, 2, raw = T):g
poly(x, z, degree = 2)
bs(x) + gappy
bs(x, df = 6) + gappy
bs(x, knots = c(3, 6), degree = 1)
splines::bs(gappy, 4)
0 + bs(x, 5, intercept = TRUE)
ns(x, 3) + gappy
ns(x)
ns(x, df = 2):h
ns(x, knots = c(3, 5), Boundary.knots = c(2, 7))
0 + ns(gappy, 4, intercept = TRUE)
scale(x) + gappy
scale(gappy, scale = FALSE) + scale(x, center = FALSE) + scale(z, center = 1, scale = 2)
I(x - mean(x)) + gappy
I((gappy - mean(gappy, na.rm = TRUE)) / sd(gappy, na.rm = TRUE))
I(x > median(x)) + I(z / max(z, x))
cut(x, 3) + gappy
cut(x, c(0, 3, 6, Inf))
cut(k, breaks = c(4, 6, 8))
cut(k, c(4, 6, 10), include.lowest = TRUE)
cut(k, c(4, 8, 10), right = FALSE, include = TRUE, labels = c("low", "high"))
cut(x, quantile(x), include.lowest = TRUE) + gappy
cut(x, seq(0, 9, by = 3), labels = FALSE)
factor(k)
as.factor(k):x
factor(g, levels = c("c", "a", "b"))
factor(g, levels = c("c", "a"))
factor(k, labels = c("s", "m", "l", "l"))
factor(x > 3)
relevel(g, "b")
relevel(factor(k), ref = "8")
relevel(factor(k), ref = 2)
ordered(k)
factor(g, ordered = TRUE) * x
I(ordered(g, c("c", "a", "b")) > "a")
C(g, contr.sum) + C(factor(k), helmert)
C(g, base = 2) + C(band, contr.SAS)
interaction(g, h)
as.numeric(g) + as.numeric(flag) + as.integer(x)
as.numeric(factor(k)) + as.numeric(as.character(factor(lambda)))
cbind(x, z)
x + offset(2 * z) + offset(flag))-"))
formulas <- c(paste("y ~", right_sides), "y + z ~ x", "(y + z)/2 ~ g", "log(yield) ~ .", "x > 3 ~ z", "flag ~ x", "scale(y) ~ gappy")

new <- transform(d[1:4, ], x = c(-1, 2.5, 5, 12))
fits <- lapply(formulas, function(formula) {
  fit <- lm(as.formula(formula), d)
  # R's predict remembers these functions' knots and centres. It would compute mean and cut afresh.
  remembers <- grepl("\\b(poly|bs|ns|scale)\\(", formula)
  list(rows = nobs(fit), coef = I(unname(coef(fit))), new = if (remembers) unname(suppressWarnings(predict(fit, new))) else NA)
})
lines <- mapply(function(formula, fit) {
  paste0(jsonlite::toJSON(formula, auto_unbox = TRUE), ":", jsonlite::toJSON(fit, digits = I(11), auto_unbox = TRUE, na = "null"))
}, formulas, fits)
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "formulas.json")
