// Formatting of the server's values for display.

/** @typedef {{kind: string, label: string, detail: string}} Flag */

/** @type {Record<string, string>} */
export const TASK_LABELS = {
  yes_no: "Yes or no",
  forced_choice: "Forced choice",
  pair: "Pairs",
  best_of: "Best of a set",
  rating: "Ratings",
  continuous: "Continuous responses",
};

/** @type {Record<string, Record<string, string>>} */
const CHOICE_LABELS = { yes_no: { 0: "no", 1: "yes" }, forced_choice: { 0: "wrong", 1: "correct" } };

/** @type {Record<string, string>} */
const END_REASON_LABELS = {
  max_trials: "Finished",
  max_minutes: "Finished: out of time",
  precision: "Finished: precise enough",
  no_threshold: "Finished: no threshold in range",
  stopped: "Stopped",
};
const IDLE_TIMEOUT_MS = 10 * 60_000;
const DATE_TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @type {(isoTimestamp: string) => string} */
export const formatDateTime = (isoTimestamp) => DATE_TIME_FORMAT.format(new Date(isoTimestamp));

/** @param {{end_reason: string | null, updated_at: string}} session */
export function getStatus(session) {
  if (session.end_reason) return END_REASON_LABELS[session.end_reason];
  return Date.now() - Date.parse(session.updated_at) > IDLE_TIMEOUT_MS ? "Idle" : "Running";
}

/** @type {(value: unknown) => string} */
export const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {Record<string, any>} parameter */
export function formatRange({ low, high, scale, values, categories, fixed, period }) {
  if (categories || values) return (categories ?? values).join(", ");
  if (fixed !== undefined) return `fixed at ${fixed}`;
  return [`${low} to ${high}`, scale === "log" && "log scale", period && `period ${period}`].filter(Boolean).join(", ");
}

/** @param {Record<string, any>} experiment */
export const isComparison = ({ task }) => task === "pair" || task === "best_of";

/** @param {Record<string, any>} experiment */
export function formatTask({ task, alternatives, option_count, rating_levels, allow_ties, confidence_levels }) {
  return [
    option_count ? `Best of ${option_count}` : TASK_LABELS[task],
    alternatives && `${alternatives} alternatives`,
    rating_levels && `1 to ${rating_levels}`,
    allow_ties && "with ties",
    confidence_levels && `confidence 1 to ${confidence_levels}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/**
 * The setting of the goal that states the threshold, or null if the goal has no threshold.
 * @param {Record<string, any>} experiment @returns {"probability" | "level" | null}
 */
export function getThresholdSetting(experiment) {
  const { task, goal, parameters } = experiment;
  if (goal.kind === "explore" || goal.kind === "optimum" || isComparison(experiment)) return null;
  if (!goal.kind && Object.values(parameters).every(({ fixed }) => fixed !== undefined)) return null;
  if (task in CHOICE_LABELS) return "probability";
  return typeof goal.level === "number" ? "level" : null;
}

/** @param {Record<string, any>} experiment */
export function formatGoal(experiment) {
  const { kind, probability, level, intensity } = experiment.goal;
  if (kind === "explore") return "The whole function";
  if (!getThresholdSetting(experiment)) return "The best setting";
  const target = level ?? probability ?? null;
  const name = kind === "psychometric" ? "Threshold and slope" : "Threshold";
  return [name, target !== null && `at ${target}`, intensity && `of ${intensity}`].filter(Boolean).join(" ");
}

/** @param {string} task @param {import("./trials.js").Trial} trial An answered one. */
export function formatAnswer(task, { choice, rating, value, selected, confidence }) {
  return [
    `${CHOICE_LABELS[task]?.[`${choice}`] ?? choice ?? rating ?? value}`,
    selected !== null && `selected ${selected}`,
    confidence !== null && `confidence ${confidence}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** @param {{max_trials: number, max_minutes: number | null, precision: number | null}} stop */
export const formatStopRule = ({ max_trials, max_minutes, precision }) =>
  [`${max_trials} trials`, max_minutes && `${max_minutes} minutes`, precision && `precision ${precision}`]
    .filter(Boolean)
    .join(" or ");

/** @param {Record<string, unknown>} setting */
export function formatStimulus(setting) {
  if (typeof setting.item === "string") return setting.item;
  const roundNumber = (/** @type {unknown} */ value) =>
    typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value;
  return Object.entries(setting)
    .map(([name, value]) => `${name} ${roundNumber(value)}`)
    .join(", ");
}
