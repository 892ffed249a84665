# Fits train.csv, and writes the bias and the weights of test.csv's rows, then their errors.
# The arguments are the formula, the family, and the attributes' names.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
attributes <- arguments[-(1:2)]
train <- transform(read.csv("train.csv"), group = factor(group))
test <- transform(read.csv("test.csv"), group = factor(group))
model <- suppressWarnings(
  bam(as.formula(arguments[1]), family = arguments[2], data = train, discrete = TRUE)
)
design <- function(attribute) {
  test[attributes] <- 0
  test[attribute] <- 1
  columns <- predict(model, test, type = "lpmatrix")
  columns[, grepl("group", names(coef(model)))] <- 0
  columns
}
bias <- design(character(0))
designs <- c(list(bias), lapply(attributes, function(attribute) design(attribute) - bias))
values <- sapply(designs, function(one) one %*% coef(model))
errors <- sapply(designs, function(one) sqrt(rowSums((one %*% vcov(model)) * one)))
write.csv(cbind(values, errors), "found.csv", row.names = FALSE)
