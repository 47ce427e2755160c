# Finds the model formulas in the examples of R's help pages, saves each one's data with write.csv,
# and fits the formula to read.csv of that file. Usage: Rscript formulas.R FOLDER
folder <- normalizePath(commandArgs(TRUE)[1])
setwd(folder)
pdf(NULL)
PACKAGES <- c("datasets", "MASS", "carData", "car", "pscl", "stats", "splines")
for (package in PACKAGES) suppressMessages(library(package, character.only = TRUE))
FITTERS <- list(lm = lm, aov = aov, glm = glm, glm.nb = glm.nb, zeroinfl = zeroinfl)
SECONDS <- 2 # For one statement of an example: the long ones are simulations, which make no data for a fit.

quietly <- function(code) tryCatch(suppressWarnings(suppressMessages(code)), error = function(e) NULL)
name_of <- function(call) if (is.call(call)) sub(".*::", "", deparse(call[[1]])[1]) else ""
is_formula <- function(code) name_of(code) == "~" && length(code) == 3
# The calls of FITTERS, their updates, and any other call that is given a formula (rlm, boxcox, plot).
calls_in <- function(code) {
  if (!is.call(code) || name_of(code) == "~") return(list())
  parts <- Filter(is.call, as.list(code))
  holds_model <- name_of(code) %in% names(FITTERS) || any(vapply(parts, is_formula, TRUE))
  c(if (holds_model && !name_of(code) %in% c("<-", "=")) list(code), unlist(lapply(parts, calls_in)))
}
# Blocks are opened up. A loop runs once, with its first value.
statements_of <- function(code) {
  inner <- function(parts) unlist(lapply(parts, statements_of))
  switch(name_of(code),
    "{" = inner(as.list(code)[-1]),
    "if" = inner(as.list(code)[-(1:2)]),
    "with" = c(bquote(list2env(as.list(.(code[[2]])), environment())), inner(as.list(code)[3])),
    "for" = c(bquote(.(code[[2]]) <- .(code[[3]])[[1]]), statements_of(code[[4]])),
    list(code)
  )
}
save_numbers <- function(numbers, id, what) {
  writeLines(sprintf("%.17g", numbers), file.path(folder, paste0(id, ".", what)))
}

cases <- list()
record <- function(call, scope, page) {
  if (name_of(call) == "update") call <- eval(as.call(c(as.list(call), evaluate = FALSE)), scope)
  source <- fitter <- name_of(call)
  if (!fitter %in% names(FITTERS)) { # Its formula is fitted by lm, or by glm if the response has two levels.
    formula <- Find(is_formula, as.list(call))
    if (name_of(formula[[3]]) == "|") formula[[3]] <- formula[[3]][[2]] # What each panel of a plot shows.
    table <- Find(function(part) is.data.frame(quietly(eval(part, scope))), Filter(is.name, as.list(call)[-1]))
    if (!is.null(call[["data"]])) table <- call[["data"]]
    response <- eval(formula[[2]], if (is.null(table)) scope else eval(table, scope), scope)
    stopifnot(is.numeric(response) || nlevels(response) == 2)
    fitter <- if (is.numeric(response)) "lm" else "glm"
    call <- as.call(c(as.name(fitter), formula, data = table, family = if (fitter == "glm") "binomial"))
  }
  call <- match.call(FITTERS[[fitter]], call)
  formula <- eval(call$formula, scope)
  stopifnot(inherits(formula, "formula"))
  # Variables of the example's workspace become columns, or are written out if they are one number.
  data <- if (is.null(call$data)) list() else as.list(as.data.frame(eval(call$data, scope)))
  rows <- if (is.null(call$data)) NULL else rownames(as.data.frame(eval(call$data, scope)))
  for (name in setdiff(all.vars(formula), c(names(data), "."))) {
    value <- get(name, scope)
    if (!is.atomic(value)) next
    if (NCOL(value) > 1) { # A file holds a matrix as several columns.
      parts <- paste(name, seq_len(ncol(value)), sep = ".")
      data[parts] <- as.data.frame(unclass(value))
      value <- as.call(lapply(c("cbind", parts), as.name))
    }
    if (is.call(value) || length(value) == 1) {
      formula <- do.call(substitute, list(formula, setNames(list(value), name)))
    } else {
      data[[name]] <- value
    }
  }
  data <- data.frame(data, row.names = rows)
  text <- paste(trimws(deparse(formula, width.cutoff = 500)), collapse = " ")
  family <- if (fitter == "glm" && !is.null(call$family)) eval(call$family, scope) else gaussian
  if (is.character(family)) family <- get(family)
  if (is.function(family)) family <- family()
  link <- switch(fitter, glm.nb = if (is.null(call$link)) "log" else as.character(call$link), zeroinfl = "log", family$link)
  kind <- switch(fitter, glm.nb = "negative_binomial", zeroinfl = "zero_inflated_poisson", family$family)
  key <- paste(text, kind, link, nrow(data))
  if (key %in% names(cases)) return()

  id <- length(cases) + 1
  file <- file.path(folder, paste0(id, ".csv"))
  write.csv(data, file)
  data <- read.csv(file, row.names = 1, stringsAsFactors = TRUE)
  formula <- as.formula(text, env = globalenv())
  stopifnot(all.vars(formula) %in% c(names(data), ".", "pi")) # R too must manage with the file alone.
  options(contrasts = c("contr.treatment", "contr.poly")) # Some examples change this default.
  start <- eval(call[["start"]], scope)
  tight <- glm.control(epsilon = 1e-12, maxit = 200)
  fit <- switch(fitter,
    lm = lm(formula, data),
    aov = aov(formula, data),
    glm = glm(formula, family, data, start = start, control = tight),
    glm.nb = do.call(glm.nb, list(formula, data, link = link, start = start, control = tight)),
    zeroinfl = zeroinfl(formula, data, reltol = 1e-14)
  )
  if (!inherits(fit, "aovlist")) { # Error() strata have no single fit: the product can only refuse them.
    all <- if (fitter == "aov") fit$coefficients else coef(fit)
    save_numbers(all, id, "coef")
    save_numbers(sqrt(diag(vcov(fit, complete = FALSE))), id, "se")
    save_numbers(fitted(fit), id, "fitted")
    save_numbers(if (fitter == "zeroinfl") -2 * logLik(fit) else deviance(fit), id, "deviance")
  }
  cases[[key]] <<- data.frame(id, page, fitter = source == fitter, formula = text, family = kind, link)
}

for (package in PACKAGES) {
  pages <- tools::Rd_db(package)
  for (page in names(pages)) {
    script <- tempfile()
    tools::Rd2ex(pages[[page]], script, commentDontrun = TRUE, commentDonttest = FALSE)
    statements <- if (file.exists(script)) unlist(lapply(quietly(parse(script)), statements_of))
    holds_fit <- vapply(statements, function(statement) length(calls_in(statement)) > 0, TRUE)
    scope <- new.env()
    set.seed(1)
    for (statement in head(statements, max(0, which(holds_fit)))) {
      for (call in calls_in(statement)) quietly(record(call, scope, paste0(package, "/", page)))
      if (name_of(statement) %in% c("<-", "=", "data", "attach", "list2env", "example")) {
        setTimeLimit(elapsed = SECONDS, transient = TRUE)
        capture.output(quietly(eval(statement, scope)))
        setTimeLimit()
      }
    }
  }
}
write.csv(do.call(rbind, cases), file.path(folder, "cases.csv"), row.names = FALSE)
