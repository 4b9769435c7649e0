/**
 * Turns a jsPsych 8 trial into an adaptive loop. Each parameter is a timeline variable; a comparison has `a`, `b` and
 * so on. With `alternatives` there is also `target`, or `rtgp_target` if a parameter has that name.
 *
 *     const session = await join();
 *     const trial = { type: jsPsychHtmlKeyboardResponse, stimulus: jsPsych.timelineVariable("word") };
 *     await jsPsych.run([instructions, adaptiveLoop(session, { trial, choice: (data) => data.response === "y" })]);
 *     await session.finish();
 *
 * @import { MediaResource, Press, Response, Session, Trial } from "./rtgp.js"
 * @typedef {Record<string, any>} TimelineNode A jsPsych trial or timeline.
 */

import { loadMedia, ResponseTimer, waitForFrame } from "./rtgp.js";

const KEYS_PARAMETER_TYPE = 6; // jsPsych's ParameterType.KEYS, which a module without dependencies cannot import

/**
 * A timeline that repeats `trial` until the session is done.
 * @param {Session} session
 * @param {object} options
 * @param {TimelineNode} options.trial The trial that collects the response.
 * @param {(data: Record<string, any>) => 0 | 1 | boolean | string} [options.choice] Maps a trial's data to its choice.
 * @param {(data: Record<string, any>) => Response} [options.response] Maps it to other fields, such as `{rating: 3}`.
 * @param {{trial: TimelineNode, level: (data: Record<string, any>) => number | undefined}} [options.confidence] A trial
 *   that follows each answer, and a function from its data to the confidence.
 * @param {TimelineNode[]} [options.before] Trials to run before each, such as a cue.
 * @param {TimelineNode[]} [options.after] Trials to run after each, such as feedback.
 * @param {number} [options.gap_s] The minimum time from a response to the next iteration.
 * @param {string} [options.gap_html] Displayed during the gap, while the server computes the next trial.
 * @param {(stimulus: Record<string, any>) => MediaResource[]} [options.media] Loaded before each iteration.
 * @param {"frame" | "plugin"} [options.timing] "plugin" sends the plugin's own `rt`, for audio stimuli.
 * @param {(trial: Trial) => void} [options.on_trial] Called at the start of each iteration, e.g. to show progress.
 * @returns {TimelineNode}
 */
export function adaptiveLoop(session, options) {
  const { trial, choice, response: readResponse, confidence, before = [], after = [] } = options;
  const { gap_s = 0.5, gap_html = "+", media, timing, on_trial } = options;
  if (!trial?.type || trial.timeline)
    throw new Error("`trial` must be one jsPsych trial with a `type`; put other trials in `before` or `after`.");
  if (typeof (choice ?? readResponse) !== "function")
    throw new Error("`choice` or `response` must be a function of a trial's data.");
  if (confidence && !(confidence.trial?.type && typeof confidence.level === "function"))
    throw new Error("`confidence` must have a `trial` with a `type`, and a `level` that is a function of its data.");
  const timer = new ResponseTimer();
  /** jsPsych copies the values at the start of each iteration. @type {Record<string, any>} */
  const variables = {};
  /** @type {Trial} */
  let currentTrial;
  let done = false;

  // jsPsych awaits a plugin, but neither on_start nor loop_function, so the wait for the server is a plugin.
  class GapPlugin {
    static info = { name: "rtgp-gap", version: "1", parameters: {}, data: {} };

    /** @param {HTMLElement} display */
    async trial(display) {
      display.innerHTML = gap_html;
      const next = await session.next();
      done = next.done;
      if (next.done) return timer.close();
      currentTrial = next;
      Object.assign(variables, next.stimulus);
      if (next.target !== undefined) variables["target" in next.stimulus ? "rtgp_target" : "target"] = next.target;
      on_trial?.(next);
      await loadMedia(media?.(next.stimulus) ?? []);
      await timer.waitForGap(gap_s);
    }
  }

  /** @type {TimelineNode} The trial's parameters, as jsPsych has evaluated them. */
  let trialParameters;
  let drawn_ms = 0;
  /** @type {number | undefined} */
  let onset_ms;
  /** @type {{response: Response, data: Record<string, any>} | undefined} An answer that awaits its confidence. */
  let draft;

  /** @param {Response} response @param {Record<string, any>} data The timed trial's, which records what was sent. */
  function sendResponse(response, data) {
    const { index, stimulus, target } = currentTrial;
    data.rtgp = { session: session.id, index, stimulus, target, ...session.respond(response) };
  }

  const timedTrial = {
    ...trial,
    /** @param {TimelineNode} parameters */
    on_start(parameters) {
      if (currentTrial.timeout_s) parameters.trial_duration ??= 1000 * currentTrial.timeout_s;
      trial.on_start?.(parameters);
      [trialParameters, drawn_ms, onset_ms] = [parameters, performance.now(), undefined];
    },
    async on_load() {
      trial.on_load?.();
      drawn_ms = performance.now();
      await waitForFrame(); // this frame draws the stimulus, which reaches the screen as the next begins
      onset_ms = await waitForFrame();
    },
    /** @param {Record<string, any>} data */
    async on_finish(data) {
      const now_ms = performance.now();
      // The trial's own on_finish often scores the response, so it runs first.
      await trial.on_finish?.(data);
      const answered = data.rt !== null;
      const isAnswer = (/** @type {Press} */ press) => isResponsePress(press, trialParameters);
      // The plugin's `rt` ends when its handler runs; the last press before that time triggered it.
      const handled_ms = Math.min(now_ms, drawn_ms + (data.rt ?? trialParameters.trial_duration ?? Infinity));
      const press = timer.presses.findLast((press) => answered && press.down_ms <= handled_ms + 2 && isAnswer(press));
      const usesFrameTiming = timing !== "plugin" && press !== undefined && press.up_ms >= drawn_ms;
      const response = timer.endTrial({
        drawn_ms,
        onset_ms: usesFrameTiming ? (onset_ms ?? now_ms) : drawn_ms,
        end_ms: usesFrameTiming ? press.down_ms : handled_ms,
        answered,
        isAnswer,
      });
      if (answered && !usesFrameTiming) response.rt_ms = data.rt;
      const metadata = { device: press?.device, timing: usesFrameTiming ? "frame" : "plugin", jspsych_rt_ms: data.rt };
      /** @type {Response} */
      const fields = answered ? { choice: choice?.(data), ...readResponse?.(data) } : {};
      Object.assign(response, fields, { metadata: { ...metadata, ...fields.metadata } });
      draft = confidence && answered ? { response, data } : undefined;
      if (draft) session.saveDraft(response);
      else sendResponse(response, data);
    },
    record_data: true,
  };

  const confidenceTrial = confidence && {
    ...confidence.trial,
    /** @param {Record<string, any>} data */
    async on_finish(data) {
      await confidence.trial.on_finish?.(data);
      timer.restartGap();
      const level = data.rt === null ? undefined : confidence.level(data);
      if (draft) sendResponse({ ...draft.response, confidence: level }, draft.data);
    },
    record_data: true,
  };
  const confidenceNodes = confidenceTrial ? [{ timeline: [confidenceTrial], conditional_function: () => !!draft }] : [];

  // A press that answers another trial, such as a "Next" button, must not flag the timed trial as `early_press`.
  const clearPresses = () => (timer.presses = []);
  /** @param {TimelineNode} other */
  const wrapUntimedTrial = (other) => ({
    ...other,
    /** @param {Record<string, any> | undefined} data */
    on_finish(data) {
      if (typeof data?.rt === "number") clearPresses();
      return other.on_finish?.(data);
    },
  });

  const iteration = {
    timeline: [...before.map(wrapUntimedTrial), timedTrial, ...confidenceNodes, ...after.map(wrapUntimedTrial)],
    timeline_variables: [variables],
    conditional_function: () => !done,
  };
  return {
    timeline: [{ type: GapPlugin, post_trial_gap: 0 }, iteration],
    on_timeline_start: clearPresses,
    loop_function: () => !done,
  };
}

/**
 * Whether a press could answer a trial. Keyboard plugins list their keys in `choices`; button plugins, their labels.
 * @param {Press} press @param {TimelineNode} parameters
 */
function isResponsePress({ key }, { type, choices }) {
  const isKeyboardPlugin = type.info.parameters.choices?.type === KEYS_PARAMETER_TYPE;
  if (!isKeyboardPlugin) return key === undefined || key === "enter" || key === " ";
  return key !== undefined && (choices === "ALL_KEYS" || [choices].flat().some((name) => name.toLowerCase() === key));
}
