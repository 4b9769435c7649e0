// Experiment files to start from, one for each type of response.

/** @type {Record<string, string>} */
export const EXAMPLES = {
  "Forced choice": `name = "contrast detection"
task = "forced_choice"
# alternatives = 4       # each trial then names the target's position
# confidence_levels = 5  # any choice may come with a confidence

[parameters.contrast]
low = 0.003
high = 1.0
scale = "log"

[goal]
intensity = "contrast"

[stop]
max_trials = 60
`,
  "Yes or no": `name = "tone detection"
task = "yes_no"
parameters.level = { low = 0, high = 60, step = 1, unit = "dB" }
goal.intensity = "level"
stop.max_trials = 40
`,
  "Pairs, with ties": `name = "seat comfort"
task = "pair"
allow_ties = true
parameters.height = { low = 38, high = 52, step = 1, unit = "cm" }
parameters.tilt = { low = 0, high = 20, step = 1, unit = "deg" }
stop.max_trials = 30
`,
  "Best of a set": `name = "lemonade"
task = "best_of"
option_count = 4  # 3 to 9
parameters.sugar = { low = 0, high = 120, step = 5, unit = "g/l" }
parameters.lemon = { low = 20, high = 200, step = 5, unit = "ml/l" }
stop.max_trials = 20
`,
  Ratings: `name = "room lighting"
task = "rating"
rating_levels = 7
parameters.temperature = { low = 2700, high = 6500, step = 100, unit = "K" }
# goal.level = 4  # find where the mean rating is 4, not where it is highest
stop.max_trials = 30
`,
  "Continuous responses": `name = "loudness estimation"
task = "continuous"
parameters.level = { low = 30, high = 80, step = 1, unit = "dB" }
goal.intensity = "level"
goal.level = 50  # find where the mean response is 50
stop.max_trials = 30
`,
};

export const DEFAULT_EXAMPLE = EXAMPLES["Forced choice"];
