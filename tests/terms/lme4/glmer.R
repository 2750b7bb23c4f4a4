# Writes glmer.csv: each state's post-stratified proportion, under thirteen formulas.
# Run it from this folder. Two states have no respondent.
library(lme4)
library(splines)

poll <- read.csv("poll.csv")
formulas <- c(
  "sex + age + (1|state)",
  "log(income) + sex + (1|age) + (1|state)",
  "z + (z|state)",
  "z + income + (z||state)",
  "z + sex + (0 + z|state)",
  "sex + (1|region/state)",
  "sex * age + (1|state) + (1|state:age)",
  "z * sex + z:income + income + (1|state)",
  "poly(z, 2) + bs(income, df=4) + (1|state)",
  "z + I(z^2) + age + (sex|state) + (0 + z|region)",
  "z + I(z^2) + sex + age + (1|state/sex) + (0 + z|region)",
  "z * age + (1|state) + (z|region)",
  "z * age + (1|region/state) + (0 + z|state)"
)
states <- sapply(formulas, function(terms) {
  fit <- glmer(
    as.formula(paste("cbind(successes, trials - successes) ~", terms)), poll, binomial,
    control = glmerControl(optimizer = "bobyqa")
  )
  p <- predict(fit, poll, type = "response", allow.new.levels = TRUE)
  tapply(p * poll$size, poll$state, sum) / tapply(poll$size, poll$state, sum)
})
write.csv(round(states, 4), "glmer.csv")
message(R.version.string, "; lme4 ", packageVersion("lme4"))
