# The latent variable model of SpatialExtremes. It prints its seconds, and saves its draws.
suppressMessages(library(SpatialExtremes))
folder <- commandArgs(TRUE)[1]
iterations <- as.integer(commandArgs(TRUE)[2])
values <- as.matrix(read.csv(file.path(folder, "values.csv")))
places <- as.matrix(read.csv(file.path(folder, "places.csv")))
each <- function(loc, scale, shape) list(loc = loc, scale = scale, shape = shape)
hyper <- list(
  sills = each(c(1, 8), c(1, 1), c(1, 0.002)),
  ranges = each(c(2, 20), c(2, 20), c(2, 20)),
  smooths = each(c(1, 1), c(1, 1), c(1, 1)),
  betaMeans = each(0, 0, 0),
  betaIcov = each(matrix(1e-4), matrix(1e-4), matrix(1e-2))
)
prop <- list(gev = c(1.5, 0.12, 0.05), ranges = c(0.7, 0.7, 0.7), smooths = c(0, 0, 0))
start <- list(sills = c(16, 1, 0.002), ranges = c(40, 40, 40), smooths = c(1, 1, 1), beta = each(40, 10, 0.1))
set.seed(1)
seconds <- system.time(
  fit <- latent(values, places, cov.mod = "powexp", loc.form = y ~ 1, scale.form = y ~ 1,
                shape.form = y ~ 1, hyper = hyper, prop = prop, start = start,
                n = iterations, burn.in = iterations / 5)
)[["elapsed"]]
sites <- function(chain) chain[, tail(seq_len(ncol(chain)), ncol(values))]
draws <- cbind(sites(fit$chain.loc), sites(fit$chain.scale), sites(fit$chain.shape))
write.csv(draws, file.path(folder, "draws.csv"), row.names = FALSE)
cat(seconds, "\n")
