# Fits train.csv, and writes each column's centred curve at its rows, then their errors.
suppressMessages(library(mgcv))
train <- read.csv("train.csv")
family <- commandArgs(trailingOnly = TRUE)[1]
model <- gam(y ~ s(x0) + s(x1) + s(x2, k = 20) + s(x3), family, train, method = "REML")
found <- predict(model, type = "terms", se.fit = TRUE)
write.csv(cbind(found$fit, found$se.fit), "found.csv", row.names = FALSE)
