# What a statistician would otherwise run on each simulated trial. Called by benchmarks/r_rivals.py.
# Arguments: the readings, and how many trials the mixed model gets. Prints one row of CSV per trial and analysis.
suppressMessages({library(coin); library(glmmTMB)})
arguments <- commandArgs(trailingOnly = TRUE)
trials <- split(read.csv(arguments[1]), ~trial)
set.seed(1)

ratio <- function(d) {
  level <- function(rows) log(tapply(d$copies[rows], d$id[rows], mean) + 0.5)
  people <- data.frame(
    score = level(d$day >= 1 & d$day <= 14) - level(d$day <= 0),
    arm = factor(tapply(d$intensified, d$id, max), levels = c(1, 0))
  )
  pvalue(oneway_test(score ~ arm, people, alternative = "greater", distribution = approximate(nresample = 799)))[1]
}

mixed <- function(d) {
  d$early <- as.numeric(d$day >= 1 & d$day <= 14)
  fit <- suppressWarnings(glmmTMB(round(copies) ~ early * intensified + (1 | id), d, family = nbinom2))
  pnorm(summary(fit)$coefficients$cond["early:intensified", "z value"], lower.tail = FALSE)
}

run <- function(name, analysis, count) {
  analysis(trials[[1]])  # so that loading and compiling are not timed
  for (d in trials[seq_len(count)]) {
    start <- proc.time()[["user.self"]]
    p <- analysis(d)
    cat(name, ifelse(is.na(p), 1, p), proc.time()[["user.self"]] - start, sep = ",", fill = TRUE)
  }
}
run("coin", ratio, length(trials))
run("glmmTMB", mixed, as.integer(arguments[2]))
