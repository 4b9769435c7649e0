/**
 * The browser client of an rtgp server: one ES module with no dependencies, so that a copy of this file works alone.
 *
 *     const session = await join();
 *     const box = new ResponseBox([{ choice: 1, key: "y" }, { choice: 0, key: "n" }]);
 *     for await (const trial of session) {
 *       session.respond(await box.present(trial, { show: () => draw(trial.stimulus), hide: clear }));
 *     }
 *     await session.finish();
 *
 * Sections: messages, HTTP, storage, joining, sessions, input timing, stimulus presentation, utilities.
 *
 * @typedef {object} Trial
 * @property {false} done
 * @property {number} index
 * @property {Record<string, any>} stimulus The parameter values; for a comparison, `{a, b, ...}`.
 * @property {number} [target] With `alternatives`: the position at which to show the target, from 0.
 * @property {string} source Why this trial was chosen: "model", "practice", "catch", ...
 * @property {number} block From 0. A break is due when it changes.
 * @property {number | null} timeout_s
 * @property {number} trials_done The number of finished trials, excluding practice.
 * @property {number} max_trials
 *
 * @typedef {{done: true, reason: string, completion_url: string | null, show_estimate: boolean}} Done
 * @typedef {"seen_twice" | "tab_hidden" | "early_press" | "held_key"} Flag Marks a response time as unreliable.
 *
 * @typedef {object} Response
 * @property {any} [choice] When passed to `respond`: 1 or 0 (or true or false), an option's letter, or "tie".
 * @property {number} [rating] From 1.
 * @property {number} [value]
 * @property {number} [selected] With `alternatives`: the position selected, from 0.
 * @property {number} [confidence] From 1.
 * @property {"answered" | "timeout" | "skipped"} [outcome]
 * @property {number} [rt_ms]
 * @property {number} [onset_s]
 * @property {Flag[]} [flags]
 * @property {Record<string, any>} [shown] The displayed stimulus, if it differed from the proposed one.
 * @property {Record<string, any>} [metadata]
 */

// ---------------------------------------------------------------------------------------------------------------------
// Messages to the participant

/** Assign to these to reword or translate them. */
export const messages = {
  unreachable: "The study's server cannot be reached. Please check your connection. Trying again…",
  reconnecting: "The connection was lost. Your answers are saved: please keep this page open. Trying again…",
  slow: "This is taking longer than usual. Please check your connection and keep this page open.",
  media: "A picture or sound could not be loaded. Trying again…",
  expired: "This link has expired or is not complete. Please ask the researcher for a new one.",
  closed: "This study is closed to new participants. Thank you for your interest.",
  deleted: "Your session and its answers have been deleted, so it cannot continue. You can close this page.",
  broken: "Something went wrong with this study. Please tell the researcher.",
  resumeQuestion: "Someone has already begun this study in this browser. Was that you?",
  resumeNo: "No, start a new session",
  resumeYes: "Yes, continue my session",
};

const SLOW_NOTICE_DELAY_MS = 4000;
const PANEL_STYLE = `box-sizing: border-box; max-width: min(34rem, 100% - 2rem); margin: auto; padding: 1rem 1.25rem;
  border: 0; border-radius: 0.75rem; background: #23272f; color: #fff; text-align: center;
  font: 1rem/1.45 system-ui, sans-serif; box-shadow: 0 0.25rem 1.5rem #0005;`;

/** @param {string | null} text Displayed at the top of the page until it is replaced; null removes the notice. */
function setNotice(text) {
  const current = document.getElementById("rtgp-notice");
  if (current?.textContent === text) return;
  current?.remove();
  if (text === null) return;
  const notice = Object.assign(document.createElement("div"), { id: "rtgp-notice", role: "alert", textContent: text });
  notice.style.cssText = `${PANEL_STYLE} position: fixed; inset: 1rem 1rem auto; z-index: 2147483647`;
  document.documentElement.append(notice); // not in the body, which jsPsych empties
}

/**
 * Await `operation`, and display `messages.slow` if it is still pending after `SLOW_NOTICE_DELAY_MS`.
 * @template T @param {Promise<T>} operation
 */
async function reportIfSlow(operation) {
  const timer = setTimeout(
    () => document.getElementById("rtgp-notice") ?? setNotice(messages.slow),
    SLOW_NOTICE_DELAY_MS,
  );
  try {
    return await operation;
  } finally {
    clearTimeout(timer);
  }
}

/** @returns {Promise<boolean>} Whether the visitor confirms, in a modal dialog, that the saved session is theirs. */
function confirmResume() {
  const dialog = Object.assign(document.createElement("dialog"), {
    id: "rtgp-resume",
    ariaLabel: messages.resumeQuestion,
  });
  dialog.style.cssText = PANEL_STYLE;
  const question = Object.assign(document.createElement("p"), { textContent: messages.resumeQuestion });
  question.style.margin = "0.5rem";
  dialog.append(question);
  // "No" is first and so has the focus: Enter, Space and Escape never resume another person's session.
  for (const [value, textContent] of Object.entries({ no: messages.resumeNo, yes: messages.resumeYes })) {
    const button = Object.assign(document.createElement("button"), { textContent, onclick: () => dialog.close(value) });
    button.style.cssText = `margin: 0.5rem; padding: 0.7rem 1.2rem; border: 0; border-radius: 0.5rem;
      outline-color: #fff; background: #fff; color: #23272f; font: inherit; cursor: pointer`;
    dialog.append(button);
  }
  document.documentElement.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

// ---------------------------------------------------------------------------------------------------------------------
// HTTP

const REQUEST_TIMEOUT_MS = 20_000;
const MAX_KEEPALIVE_BODY_LENGTH = 16_000; // browsers limit keepalive bodies to 64 KiB in total

/** A failure that is not retried. The participant has already been shown a notice. */
export class RtgpError extends Error {
  /** @param {string} message @param {number} [status] The HTTP status. @param {string} [code] From the error body. */
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** @param {RtgpError} error @returns {string} The notice that explains `error` to the participant. */
function getErrorMessage({ status, code }) {
  if (code === "session_deleted") return messages.deleted;
  if (status === 410) return messages.closed;
  return status === 401 || status === 403 || status === 404 ? messages.expired : messages.broken;
}

/**
 * @typedef {object} RequestOptions
 * @property {string} [token]
 * @property {object} [body]
 * @property {number[]} [handledStatuses] Error statuses that are returned to the caller instead of thrown.
 * @property {string} [retryMessage] The notice displayed after repeated failures.
 * @property {boolean} [silent] Display no notices.
 */

/**
 * Send an idempotent request. Network errors, timeouts, 408, 429 and 5xx are retried indefinitely, with backoff.
 * @param {string} method @param {string} url @param {RequestOptions} options
 * @returns {Promise<{status: number, json: any}>}
 */
async function sendRequest(method, url, options) {
  const { token, body, handledStatuses = [], retryMessage = messages.reconnecting, silent } = options;
  const notify = silent ? () => {} : setNotice;
  const text = body && JSON.stringify(body);
  const headers = new Headers({ Accept: "application/json" });
  if (token) headers.set("Authorization", `Bearer ${encodeURI(token)}`);
  if (text) headers.set("Content-Type", "application/json");
  // With keepalive, a response is delivered even if the page is closed immediately.
  const keepalive = method !== "GET" && (text?.length ?? 0) < MAX_KEEPALIVE_BODY_LENGTH;
  for (let failureCount = 0; ; failureCount++) {
    const attempt = fetch(url, {
      method,
      headers,
      body: text,
      keepalive,
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    })
      .then(async (reply) => ({ ok: reply.ok, status: reply.status, headers: reply.headers, json: await reply.json() }))
      .catch(() => null);
    const reply = await (silent ? attempt : reportIfSlow(attempt));
    if (reply && (reply.ok || handledStatuses.includes(reply.status))) {
      notify(null);
      return reply;
    }
    if (reply && reply.status < 500 && reply.status !== 408 && reply.status !== 429) {
      const { status, json } = reply;
      const error = new RtgpError(`${method} ${url}: ${status} ${JSON.stringify(json?.detail)}`, status, json?.code);
      notify(getErrorMessage(error));
      throw error;
    }
    if (failureCount === 2) {
      notify(retryMessage);
      if (!reply) console.warn(`No reply from ${url}. Is it running, and does it allow the origin ${location.origin}?`);
    }
    const retryAfter_ms = 1000 * Number(reply?.headers.get("Retry-After")) || 0;
    const backoff_ms = Math.max(Math.min(200 * 2 ** failureCount, 3000), retryAfter_ms);
    await waitForDuration(backoff_ms * (1 + Math.random() / 4)); // jitter desynchronizes the clients' retries
  }
}

// ---------------------------------------------------------------------------------------------------------------------
// Storage
//
// localStorage    rtgp-session:HASH(server, experiment):HASH(secret, participant)   a `SessionState`
// localStorage    rtgp-latest:HASH(link)    the key of the link's most recently joined session
// sessionStorage  rtgp-tab:HASH(link)       the key of this tab's session; survives only a reload
//
// Keys are hashed so that they hold no identifier after a session is deleted.

/** JSON values in Web Storage. A value that cannot be written (storage blocked or full) is kept in memory. */
class JsonStorage {
  #areaName;
  /** @type {Map<string, string | null>} */
  #unwrittenItems = new Map();

  /** @param {"localStorage" | "sessionStorage"} areaName */
  constructor(areaName) {
    this.#areaName = areaName;
  }

  /** @param {string} key @returns {any} The value, or null. */
  getValue(key) {
    try {
      const text = this.#unwrittenItems.has(key) ? this.#unwrittenItems.get(key) : window[this.#areaName].getItem(key);
      return JSON.parse(text ?? "null");
    } catch {
      return null;
    }
  }

  /** @param {string} key @param {unknown} value null removes the item. */
  setValue(key, value) {
    const text = value === null ? null : JSON.stringify(value);
    try {
      if (text === null) window[this.#areaName].removeItem(key);
      else window[this.#areaName].setItem(key, text);
      this.#unwrittenItems.delete(key);
    } catch (error) {
      if (!this.#unwrittenItems.size)
        console.warn(`rtgp cannot write ${this.#areaName}; a reload will lose it.`, error);
      this.#unwrittenItems.set(key, text);
    }
  }

  /** @param {string} prefix */
  listKeys(prefix) {
    try {
      return Object.keys(window[this.#areaName]).filter((key) => key.startsWith(prefix));
    } catch {
      return [];
    }
  }
}

const browserStorage = new JsonStorage("localStorage");
const tabStorage = new JsonStorage("sessionStorage");

// Any navigation other than a reload may be another person's, even in the same tab.
const [navigationEntry] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
if (navigationEntry?.type !== "reload")
  for (const key of tabStorage.listKeys("rtgp-tab:")) tabStorage.setValue(key, null);

/**
 * @typedef {{stimulus: Record<string, any>, source: string, target?: number}} Proposal A trial as it was received.
 * @typedef {{index: number, response: Response, proposal?: Proposal, token?: string}} UnsentResponse A personal link's
 *   `token` is stored only here, so that it leaves a shared computer with the last response.
 *
 * @typedef {object} SessionState
 * @property {UnsentResponse[]} unsent
 * @property {string} [secret] Starting a session with the same secret returns the same session.
 * @property {string} [participant]
 * @property {Record<string, any>} [metadata]
 * @property {string} [group]
 * @property {string} [condition]
 * @property {string} [id] Set once the server has started the session.
 * @property {number} [shown] The index of the last trial returned by `Session.next`.
 * @property {Proposal} [shownProposal] The proposal of that trial.
 * @property {boolean} [finished]
 * @property {boolean} [deleted] The server reported the session as deleted, and all other fields were erased.
 */

/** One session's persistent state. Every access reads storage, because other tabs may share the session. */
class SessionStore {
  /** @type {SessionState} Used if another tab removes the item. */
  #cachedState = { unsent: [] };

  /** @param {string} key */
  constructor(key) {
    this.key = key;
  }

  /** @param {string | null} key @returns {SessionStore | undefined} */
  static find(key) {
    return key && browserStorage.getValue(key) ? new SessionStore(key) : undefined;
  }

  /** Open or create the store of a secret. @param {Link} link @param {Partial<SessionState>} identity */
  static open(link, { secret, participant }) {
    const store = new SessionStore(link.sessionKeyPrefix + computeHash([secret, participant]));
    store.updateState({ secret, participant });
    return store;
  }

  readState() {
    return (this.#cachedState = /** @type {SessionState} */ (browserStorage.getValue(this.key) ?? this.#cachedState));
  }

  /** Has no effect on a deleted session. @param {Partial<SessionState>} changes */
  updateState(changes) {
    const state = this.readState();
    if (!state.deleted) browserStorage.setValue(this.key, { ...state, ...changes });
  }

  /** @param {UnsentResponse} entry */
  removeUnsent(entry) {
    this.updateState({ unsent: this.readState().unsent.filter((other) => !isSameJson(other, entry)) });
  }

  /** Replace the state with a tombstone, so that the link does not start the session again. */
  markDeleted() {
    browserStorage.setValue(this.key, (this.#cachedState = { deleted: true, unsent: [] }));
  }

  removeState() {
    browserStorage.setValue(this.key, null);
  }
}

/**
 * Convert the experiment's items from the first storage format, `rtgp:[server, experiment, participant, secret]`.
 * Those have no `metadata` and no proposals.
 * @param {Link} link
 */
function migrateStorage(link) {
  for (const key of browserStorage.listKeys(`rtgp:${JSON.stringify([link.server, link.experiment]).slice(0, -1)},`)) {
    const state = browserStorage.getValue(key);
    if (!state) continue;
    const store = SessionStore.open(link, state);
    store.updateState({ ...state, unsent: [...store.readState().unsent, ...state.unsent] });
    browserStorage.setValue(`rtgp-latest:${computeHash(JSON.parse(key.slice("rtgp:".length)))}`, store.key);
    browserStorage.setValue(key, null);
  }
}

// ---------------------------------------------------------------------------------------------------------------------
// Joining: which session belongs to the visitor

/**
 * @typedef {object} JoinOptions
 * @property {string} [server] Defaults to the server that this file was loaded from.
 * @property {string} [experiment] Defaults to the link's.
 * @property {string} [token] The join token, or a personal token. Defaults to the link's.
 * @property {string} [participant] Defaults to `PROLIFIC_PID` or `participant` in the link, or else a random name.
 *   A personal token ignores it.
 * @property {string} [group] Defaults to the link's. Enrolment overrides it.
 * @property {string} [condition] Likewise.
 * @property {string} [secret] Resumes a session that was started elsewhere, for example by `rtgp import`.
 * @property {Record<string, any>} [metadata] Stored with the session, in addition to Prolific's parameters.
 *
 * @typedef {ReturnType<typeof parseLink>} Link
 */

const PERSONAL_TOKEN_PREFIX = "person";

/** @type {Set<string>} Keys of the sessions that the visitor has declined to resume since the page loaded. */
const declinedKeys = new Set();

/**
 * Resume the visitor's session, or start a new one.
 * @param {JoinOptions} [options]
 */
export async function join(options = {}) {
  const link = parseLink(options);
  const store = (await selectStore(link)) ?? createStore(link);
  return openSession(link, store);
}

/**
 * Like `join`, but never starts a new session: resolves to null if `join` would, and rejects if the study is closed.
 * @param {JoinOptions} [options]
 */
export async function resume(options = {}) {
  const link = parseLink(options);
  const store = await selectStore(link);
  if (store?.readState().id || store?.readState().deleted) return openSession(link, store);
  deliverOtherSessions(link);
  const url = `${link.server}/join/${encodeURIComponent(link.experiment)}?token=${encodeURIComponent(link.token)}`;
  await sendRequest("GET", url, { retryMessage: messages.unreachable });
  return null;
}

/**
 * Whether `join` would resume a session without asking the visitor.
 * @param {JoinOptions} [options]
 */
export function hasJoined(options = {}) {
  return Boolean(findStores(parseLink(options)).own?.readState().id);
}

/**
 * Fetch one of the experiment's resources with the link's token.
 * @param {"presentation" | "preview"} name @param {JoinOptions} [options] @returns {Promise<any>}
 */
export async function fetchResource(name, options = {}) {
  const { experimentUrl, token } = parseLink(options);
  return (await sendRequest("GET", `${experimentUrl}/${name}`, { token, retryMessage: messages.unreachable })).json;
}

/**
 * Download an uploaded file and decode it. Both are retried until they succeed.
 * @template T @param {number} index From the presentation's `media`. @param {(file: Blob) => Promise<T>} decode
 * @param {JoinOptions} [options]
 */
export async function fetchMedia(index, decode, options = {}) {
  const { experimentUrl, token } = parseLink(options);
  const download = retryLoad(async () => {
    const headers = { Authorization: `Bearer ${encodeURI(token)}` };
    const reply = await fetch(`${experimentUrl}/media/${index}`, { headers });
    if (reply.ok) return decode(await reply.blob());
    const { status } = reply;
    if (status >= 500 || status === 408 || status === 429) throw new Error(`media file ${index}: ${status}`);
    throw new RtgpError(`media file ${index}: ${status}`, status, (await reply.json()).code);
  });
  const decoded = await reportIfSlow(download);
  setNotice(null);
  return decoded;
}

/** @param {JoinOptions} options */
function parseLink(options) {
  const query = new URLSearchParams(location.search);
  // Never read from the query: a crafted link could then supply this page with stimuli from another server.
  const server = (options.server ?? new URL("..", import.meta.url).href).replace(/\/+$/, "");
  const experiment = options.experiment ?? query.get("rtgp_experiment") ?? "";
  const participant = options.participant || query.get("PROLIFIC_PID") || query.get("participant") || undefined;
  const prolificEntries = [...query].filter(([name]) => ["PROLIFIC_PID", "STUDY_ID", "SESSION_ID"].includes(name));
  const token = options.token ?? query.get("rtgp_token") ?? "";
  const hasPersonalToken = token.startsWith(PERSONAL_TOKEN_PREFIX);
  const condition = options.condition || query.get("condition") || undefined;
  const identity = [server, experiment, hasPersonalToken ? [token, condition] : participant, options.secret];
  const submission = [query.get("STUDY_ID"), query.get("SESSION_ID")];
  return {
    server,
    experiment,
    experimentUrl: `${server}/v1/experiments/${encodeURIComponent(experiment)}`,
    participant,
    secret: options.secret,
    token,
    hasPersonalToken,
    group: options.group || query.get("group") || undefined,
    condition,
    metadata: { ...Object.fromEntries(prolificEntries), ...options.metadata },
    isPersonal: Boolean(hasPersonalToken || participant || options.secret),
    hash: computeHash(submission.some(Boolean) && !options.secret ? [...identity, ...submission] : identity),
    hashWithoutSubmission: computeHash(identity),
    sessionKeyPrefix: `rtgp-session:${computeHash([server, experiment])}:`,
  };
}

/**
 * Find the saved session of a link. It is the visitor's `own` after a reload, or if the link identifies a person.
 * Otherwise an unfinished session is only a `candidate`, because the computer may be shared.
 * A personal token serves one visit after another, so its ended session is the visitor's only after a reload.
 * @param {Link} link @returns {{own?: SessionStore, candidate?: SessionStore, mayHaveEnded?: boolean}}
 */
function findStores(link) {
  migrateStorage(link);
  const findLatest = (/** @type {string} */ hash) => SessionStore.find(browserStorage.getValue(`rtgp-latest:${hash}`));
  const latest = findLatest(link.hash);
  const reloaded = SessionStore.find(tabStorage.getValue(`rtgp-tab:${link.hash}`));
  if (reloaded) return { own: reloaded };
  if (link.hasPersonalToken)
    return latest?.readState().finished || latest?.readState().deleted ? {} : { own: latest, mayHaveEnded: true };
  if (link.isPersonal && latest) return { own: latest };
  // A migrated session has no metadata, so its STUDY_ID and SESSION_ID are unknown and may be this link's.
  const migrated = findLatest(link.hashWithoutSubmission);
  const candidate = latest ?? (migrated?.readState().metadata ? undefined : migrated);
  return candidate?.readState().id && !candidate.readState().finished && !declinedKeys.has(candidate.key)
    ? { candidate }
    : {};
}

/** @param {Link} link @returns {Promise<SessionStore | undefined>} The visitor's saved session, if they have one. */
async function selectStore(link) {
  if (!link.experiment || !link.token) {
    setNotice(messages.expired);
    throw new RtgpError("The page's URL lacks rtgp_experiment or rtgp_token; open the experiment's link.");
  }
  const { own, candidate, mayHaveEnded } = findStores(link);
  if (own?.readState().id && mayHaveEnded && (await new SessionConnection(link, own).hasEnded())) return undefined;
  if (!candidate) return own;
  if (await confirmResume()) return candidate;
  declinedKeys.add(candidate.key);
}

/** @param {Link} link */
function createStore(link) {
  const participant = link.hasPersonalToken ? undefined : (link.participant ?? `anonymous-${generateRandomHex(5)}`);
  return SessionStore.open(link, { secret: link.secret ?? generateRandomHex(32), participant });
}

/** @param {Link} link @param {SessionStore} store */
async function openSession(link, store) {
  const markLatest = () => browserStorage.setValue(`rtgp-latest:${link.hash}`, store.key);
  store.updateState({ metadata: link.metadata });
  tabStorage.setValue(`rtgp-tab:${link.hash}`, store.key);
  // On a shared link, a visitor whom the server rejects must not displace the previous person's session.
  if (link.isPersonal) markLatest();
  deliverOtherSessions(link, store.key);
  const connection = new SessionConnection(link, store);
  await connection.startSession();
  markLatest();
  return new Session(connection, store);
}

/**
 * In the background, deliver the responses that the experiment's other sessions left unsent in this browser.
 * @param {Link} link @param {string} [ownKey]
 */
function deliverOtherSessions(link, ownKey) {
  for (const key of browserStorage.listKeys(link.sessionKeyPrefix)) {
    const store = new SessionStore(key);
    const [entry] = store.readState().unsent;
    const token = entry?.token ?? (link.hasPersonalToken ? undefined : link.token); // never another person's token
    if (key === ownKey || !entry || !token) continue;
    const connection = new SessionConnection({ ...link, token }, store, { silent: true });
    connection
      .startSession()
      .then(() => connection.deliverResponses())
      .catch((error) => console.warn("rtgp could not deliver the responses of an earlier session.", error));
  }
}

// ---------------------------------------------------------------------------------------------------------------------
// Sessions

/** The HTTP requests of one session. It recovers from a restored database, and detects a deleted session. */
class SessionConnection {
  id = "";
  #token = "";
  #link;
  #store;
  #silent;

  /** @param {Link} link @param {SessionStore} store @param {{silent?: boolean}} [options] */
  constructor(link, store, { silent = false } = {}) {
    this.#link = link;
    this.#store = store;
    this.#silent = silent;
  }

  /** Start the session, or get the id and token of the one that its secret has already started. */
  async startSession() {
    const { participant, secret, metadata, deleted, id, ...state } = this.#store.readState();
    const { group, condition } = id ? state : this.#link; // after a restore, the session keeps its assignment
    if (deleted) {
      if (!this.#silent) setNotice(messages.deleted);
      throw new RtgpError("This link's session was deleted.", 410, "session_deleted");
    }
    const { json } = await this.#sendRequest(
      "POST",
      `experiments/${encodeURIComponent(this.#link.experiment)}/sessions`,
      {
        token: this.#link.token,
        body: { participant, secret, metadata, group, condition },
        retryMessage: messages.unreachable,
      },
    );
    this.id = json.id;
    this.#token = json.token;
    this.#store.updateState({ id: json.id, group: json.group, condition: json.condition });
  }

  get personalToken() {
    return this.#link.hasPersonalToken ? this.#link.token : undefined;
  }

  /** Ask the server, since the page may have closed before the end, or the researcher may have ended the session. */
  async hasEnded() {
    try {
      await this.startSession();
      return (await this.fetchTrial()).done;
    } catch (error) {
      if (error instanceof RtgpError && error.code === "session_deleted") return true;
      throw error;
    }
  }

  /**
   * Exchange the unsent response, if any, for the next trial. The URL is constant, so a CORS preflight is cached.
   * @returns {Promise<Trial | Done>}
   */
  async fetchTrial() {
    const { unsent } = this.#store.readState();
    await this.deliverResponses(unsent.slice(0, -1)); // only tabs that share the session leave more than one
    const lastEntry = unsent.at(-1);
    const reply = lastEntry && (await this.#deliverResponse(lastEntry, { requestsTrial: true }));
    const { json: trial } = reply?.status === 200 ? reply : await this.requestWithToken("POST", "next");
    this.#store.updateState({ finished: trial.done });
    return trial;
  }

  /**
   * Send a request with the session's token. 401 means that the session was deleted, or is missing from a restored
   * database: `startSession` then throws, or recreates it.
   * @param {string} method @param {string} path Relative to the session's URL. @param {RequestOptions} [options]
   */
  async requestWithToken(method, path, { body, handledStatuses = [] } = {}) {
    const sendOnce = (/** @type {number[]} */ handledStatuses) =>
      this.#sendRequest(method, `sessions/${encodeURIComponent(this.id)}/${path}`, {
        token: this.#token,
        body,
        handledStatuses,
      });
    const reply = await sendOnce([...handledStatuses, 401]);
    if (reply.status !== 401) return reply;
    await this.startSession();
    return sendOnce(handledStatuses);
  }

  /** Deliver responses without requesting a trial. @param {UnsentResponse[]} [entries] */
  async deliverResponses(entries = this.#store.readState().unsent) {
    for (const entry of entries) await this.#deliverResponse(entry, { requestsTrial: false });
  }

  /**
   * Send a response, and remove it from storage once the server has acknowledged it.
   * @param {UnsentResponse} entry @param {{requestsTrial: boolean}} options
   */
  async #deliverResponse(entry, { requestsTrial }) {
    const { index, proposal } = entry;
    const response = { ...entry.response, proposal };
    // 409: another tab responded first. 404: a restore lost the trial, and a migrated entry cannot describe it.
    const handledStatuses = proposal ? [409] : [409, 404];
    try {
      const reply = await (requestsTrial
        ? this.requestWithToken("POST", "next", { body: { index, response }, handledStatuses })
        : this.requestWithToken("PUT", `trials/${index}/response`, { body: response, handledStatuses }));
      this.#store.removeUnsent(entry);
      return reply;
    } catch (error) {
      // An invalid response would be rejected on every retry, and block the session permanently.
      if (error instanceof RtgpError && (error.status === 413 || error.status === 422)) this.#store.removeUnsent(entry);
      throw error;
    }
  }

  /** @param {string} method @param {string} path @param {RequestOptions} options */
  async #sendRequest(method, path, options) {
    try {
      return await sendRequest(method, `${this.#link.server}/v1/${path}`, { ...options, silent: this.#silent });
    } catch (error) {
      if (error instanceof RtgpError && error.code === "session_deleted") this.#store.markDeleted();
      throw error;
    }
  }
}

/** One participant's session. Iterate over it with `for await` to get each trial. */
export class Session {
  #connection;
  #store;
  /** @type {Promise<Trial | Done> | undefined} */
  #nextTrial;
  /** @type {{index: number, proposal: Proposal, flags: Flag[]} | undefined} The trial that awaits a response. */
  #currentTrial;
  /** @type {UnsentResponse | undefined} */
  #draft;

  /** Use `join` to create one. @param {SessionConnection} connection @param {SessionStore} store */
  constructor(connection, store) {
    this.participant = store.readState().participant;
    /** From enrolment, the link or random assignment; undefined if there is none. */
    this.group = store.readState().group;
    this.condition = store.readState().condition;
    this.#connection = connection;
    this.#store = store;
    if (store.readState().unsent.length) this.#prefetchTrial();
    addEventListener("pagehide", () => this.#draft && connection.fetchTrial().catch(() => {}));
  }

  /** Changes if the session is recreated after a database restore. */
  get id() {
    return this.#connection.id;
  }

  async *[Symbol.asyncIterator]() {
    for (let trial = await this.next(); !trial.done; trial = await this.next()) yield trial;
  }

  /** The next trial or `Done`, without marking it as shown. Resolves after all earlier responses are acknowledged. */
  peek() {
    return (this.#nextTrial ??= this.#connection.fetchTrial());
  }

  /** The trial to show now, or `Done`. */
  async next() {
    const trial = await this.peek().finally(() => (this.#nextTrial = undefined));
    if (!trial.done) {
      const proposal = structuredClone({ stimulus: trial.stimulus, source: trial.source, target: trial.target });
      const { shown, shownProposal = proposal } = this.#store.readState();
      const isRepeat = shown === trial.index && isSameJson(shownProposal, proposal);
      this.#currentTrial = { index: trial.index, proposal, flags: isRepeat ? ["seen_twice"] : [] };
      this.#store.updateState({ shown: trial.index, shownProposal: proposal });
    }
    return trial;
  }

  /**
   * Save the response to the current trial in this browser, then exchange it for the next trial in the background.
   * @param {Response} response
   */
  respond(response) {
    const entry = this.#saveResponse(response);
    this.#currentTrial = this.#draft = undefined;
    this.#prefetchTrial();
    return entry.response;
  }

  /**
   * Save a choice before asking for its confidence. `respond` replaces it; if the page closes first, it is delivered.
   * @param {Response} response
   */
  saveDraft(response) {
    this.#draft = this.#saveResponse(response);
  }

  /** The participant's own estimate, or null if the experiment's `show_estimate` is false. */
  async estimate() {
    await this.peek();
    const { status, json } = await this.#connection.requestWithToken("GET", "estimate", { handledStatuses: [403] });
    return status === 403 ? null : json;
  }

  /** Wait until the last response is acknowledged, then navigate to the experiment's `completion_url`, if any. */
  async finish() {
    const next = await this.peek();
    if (!next.done) throw new Error(`finish() must follow the last trial, but trial ${next.index} is pending.`);
    if (next.completion_url) location.replace(next.completion_url);
    return next;
  }

  /** Remove the session from this browser, so that the next `join` starts a new one. */
  async forget() {
    await this.peek();
    this.#store.removeState();
  }

  /** Add a response to the unsent ones, in place of the trial's draft. @param {Response} response */
  #saveResponse(response) {
    if (!this.#currentTrial) throw new Error("A trial takes one response, and no trial is pending.");
    const { index, proposal, flags } = this.#currentTrial;
    const flaggedResponse = { ...response, flags: [...new Set([...flags, ...(response.flags ?? [])])] };
    const entry = { index, proposal, response: flaggedResponse, token: this.#connection.personalToken };
    const others = this.#store.readState().unsent.filter((other) => !isSameJson(other, this.#draft));
    this.#store.updateState({ unsent: [...others, entry] });
    return entry;
  }

  #prefetchTrial() {
    this.#nextTrial = this.#connection.fetchTrial();
    this.#nextTrial.catch(() => {}); // the rejection reaches the next caller of `peek`
  }
}

// ---------------------------------------------------------------------------------------------------------------------
// Input timing

/**
 * @typedef {object} Press
 * @property {number} down_ms The event's timestamp, which a busy main thread does not delay.
 * @property {number} up_ms Infinity until the release.
 * @property {string} device "keyboard", "mouse", "touch", "pen", or "other" for assistive technology.
 * @property {string} id Matches a press with its release.
 * @property {"confirmed" | "pending" | "cancelled"} status A touch or pen press is pending until it is released as a
 *   tap (confirmed) or becomes a swipe or pinch (cancelled). Other presses are confirmed immediately.
 * @property {string} [key] In lower case.
 * @property {{x: number, y: number}} [origin] Where a touch or pen press started, in CSS pixels.
 * @property {EventTarget[]} path
 */

const EARLY_PRESS_WINDOW_MS = 1000; // a press within this time before the onset is flagged `early_press`
const MAX_TAP_DISTANCE_PX = 15;
const MAX_GAP_OVERRUN_MS = 1000;

/** Records key presses, pointer presses and tab visibility across trials, and computes response times and flags. */
export class ResponseTimer {
  /** @type {Press[]} The presses since the last trial ended, and earlier ones that are not yet released. */
  presses = [];
  #lastBlur_ms = -Infinity;
  #lastTrialEnd_ms = -Infinity;
  #abortController = new AbortController();
  #onPress;

  /** @param {(press: Press, event: Event) => void} [onPress] Called on a press, a key repeat and a status change. */
  constructor(onPress) {
    this.#onPress = onPress;
    const options = { capture: true, signal: this.#abortController.signal };
    addEventListener("keydown", (event) => this.#handleKeyDown(event), options);
    addEventListener("keyup", (event) => this.#releasePresses(event, event.code), options);
    addEventListener("pointerdown", (event) => this.#handlePointerDown(event), options);
    for (const type of /** @type {const} */ (["pointermove", "pointerup", "pointercancel"])) {
      addEventListener(type, (event) => this.#handlePointerChange(event), options);
    }
    addEventListener("click", (event) => this.#handleClick(event), options);
    addEventListener("blur", (event) => this.#handleBlur(event), options);
    addEventListener("visibilitychange", (event) => this.#handleBlur(event), options);
  }

  /**
   * Wait until `gap_s` after the end of the last trial. If that time passed over `MAX_GAP_OVERRUN_MS` ago, or the tab
   * is hidden, the gap restarts, so that the participant can anticipate the onset.
   * @param {number} gap_s
   */
  async waitForGap(gap_s) {
    const remaining_ms = this.#lastTrialEnd_ms + 1000 * gap_s - performance.now();
    await waitForDuration(remaining_ms < -MAX_GAP_OVERRUN_MS ? 1000 * gap_s : remaining_ms);
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
      await waitForDuration(1000 * gap_s);
    }
  }

  /**
   * End a trial, and return its outcome, response time, flags and onset.
   * @param {object} trial
   * @param {number} trial.drawn_ms When the page drew the stimulus.
   * @param {number} trial.onset_ms When the stimulus reached the screen.
   * @param {number} trial.end_ms The time of the press, or the deadline.
   * @param {boolean} trial.answered
   * @param {(press: Press) => unknown} trial.isAnswer Whether a press is on a response key or element.
   * @returns {Response}
   */
  endTrial({ drawn_ms, onset_ms, end_ms, answered, isAnswer }) {
    const earlyPresses = this.presses.filter(
      (press) => press.down_ms < onset_ms && press.status !== "cancelled" && isAnswer(press),
    );
    const windowStart_ms = Math.max(this.#lastTrialEnd_ms, onset_ms - EARLY_PRESS_WINDOW_MS);
    const wasHidden = this.#lastBlur_ms >= drawn_ms || document.hidden;
    /** @type {Flag[]} */
    const flags = [];
    if (end_ms < onset_ms || earlyPresses.some((press) => press.down_ms > windowStart_ms)) flags.push("early_press");
    if (earlyPresses.some((press) => press.up_ms > onset_ms)) flags.push("held_key");
    if (wasHidden) flags.push("tab_hidden");
    this.restartGap();
    // A timeout is evidence of a slow decision only if the tab was visible.
    const outcome = answered ? "answered" : wasHidden ? "skipped" : "timeout";
    const rt_ms = outcome === "skipped" || end_ms < onset_ms ? undefined : Math.round(10 * (end_ms - onset_ms)) / 10;
    return { outcome, rt_ms, flags, onset_s: (performance.timeOrigin + onset_ms) / 1000 };
  }

  /** Start the gap now, and discard the presses that have been released. */
  restartGap() {
    this.presses = this.presses.filter((press) => press.up_ms === Infinity);
    this.#lastTrialEnd_ms = performance.now();
  }

  /** Remove the event listeners. */
  close() {
    this.#abortController.abort();
  }

  /** @param {KeyboardEvent} event */
  #handleKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const heldPress = this.#findHeldPress(event.code);
    if (event.repeat && heldPress) return this.#onPress?.(heldPress, event);
    const down_ms = event.repeat ? -Infinity : event.timeStamp;
    this.#addPress(event, { device: "keyboard", id: event.code, key: event.key?.toLowerCase(), down_ms });
  }

  /** @param {PointerEvent} event */
  #handlePointerDown(event) {
    if (event.button !== 0) return;
    const fields = { device: event.pointerType, id: `${event.pointerId}` };
    if (event.pointerType === "mouse") this.#addPress(event, fields);
    else this.#addPress(event, { ...fields, status: "pending", origin: { x: event.clientX, y: event.clientY } });
  }

  /** @param {PointerEvent} event A pointermove, pointerup or pointercancel. */
  #handlePointerChange(event) {
    const press = this.#findHeldPress(`${event.pointerId}`);
    if (!press) return;
    if (press.origin) {
      const distance_px = Math.hypot(event.clientX - press.origin.x, event.clientY - press.origin.y);
      // Cancel every pending press, since one finger of a pinch may be stationary.
      if (event.type === "pointercancel" || distance_px > MAX_TAP_DISTANCE_PX) this.#cancelPendingPresses(event);
    }
    if (event.type === "pointermove") return;
    this.#releasePresses(event, press.id);
    if (press.status === "pending") this.#setStatus(press, "confirmed", event);
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    // `detail` is 0 for a click without a pointer, such as a screen reader's.
    if (event.detail === 0) this.#addPress(event, { device: "other", id: "click", up_ms: event.timeStamp });
  }

  /** @param {Event} event */
  #handleBlur(event) {
    if (event.target instanceof Element) return; // the focus moved within the page
    this.#lastBlur_ms = performance.now();
    this.#cancelPendingPresses(event);
    this.#releasePresses(event); // a page without the focus receives no release events
  }

  /** @param {string} id */
  #findHeldPress(id) {
    return this.presses.find((press) => press.id === id && press.up_ms === Infinity);
  }

  /** @param {Event} event @param {Partial<Press> & {device: string, id: string}} fields */
  #addPress(event, fields) {
    this.#releasePresses(event, fields.id);
    /** @type {Press} */
    const press = {
      down_ms: event.timeStamp,
      up_ms: Infinity,
      status: "confirmed",
      path: event.composedPath(),
      ...fields,
    };
    this.presses.push(press);
    this.#onPress?.(press, event);
  }

  /** @param {Event} event @param {string} [id] By default, all presses. */
  #releasePresses(event, id) {
    for (const press of this.presses) {
      if (id === undefined || id === press.id) press.up_ms = Math.min(press.up_ms, event.timeStamp);
    }
  }

  /** @param {Event} event */
  #cancelPendingPresses(event) {
    for (const press of this.presses) if (press.status === "pending") this.#setStatus(press, "cancelled", event);
  }

  /** @param {Press} press @param {Press["status"]} status @param {Event} event */
  #setStatus(press, status, event) {
    press.status = status;
    this.#onPress?.(press, event);
  }
}

// ---------------------------------------------------------------------------------------------------------------------
// Stimulus presentation

/**
 * @typedef {object} Answer A key or button, and the fields that it gives to the response.
 * @property {any} [choice]
 * @property {number} [rating]
 * @property {number | (() => number)} [value] A function is called at the press, which does not count if it gives NaN.
 * @property {number} [selected]
 * @property {number} [confidence]
 * @property {string | string[]} [key] Values of `KeyboardEvent.key`, case-insensitive.
 * @property {Element} [element] Selected by a click or tap, or by Enter or Space while it has the focus.
 *
 * @typedef {HTMLImageElement | HTMLMediaElement | Promise<unknown>} MediaResource
 */

const ANSWER_FIELDS = ["choice", "rating", "value", "selected", "confidence"];
const SOUND_LEAD_S = 0.1; // a start time that the audio thread has already passed would be late
const SOUND_GAP_S = 0.4;
const TAP_GRACE_PERIOD_MS = 1000; // after the deadline, for a pending press to be confirmed or cancelled

/** The response keys and buttons. Create one for the whole session, so that it also records presses between trials. */
export class ResponseBox {
  #answers;
  #gap_s;
  #timer;
  /** @type {Answer[] | undefined} Replaces `#answers` during one call of `present`. */
  #temporaryAnswers;
  /** @type {WeakMap<Press, Response | undefined>} What each press answered at the time that it began. */
  #fieldsByPress = new WeakMap();
  /** @type {(() => void) | undefined} Set while `#waitUntil` is pending. */
  #notifyWaiter;

  /** @param {Answer[]} answers @param {{gap_s?: number}} [options] `gap_s` is from a response to the next stimulus. */
  constructor(answers, { gap_s = 0.5 } = {}) {
    validateAnswers(answers);
    this.#answers = answers;
    this.#gap_s = gap_s;
    this.#timer = new ResponseTimer((press, event) => {
      if (!this.#fieldsByPress.has(press))
        this.#fieldsByPress.set(press, readAnswer(press, this.#temporaryAnswers ?? this.#answers));
      if (!this.#fieldsByPress.get(press)) return;
      if (press.key && this.#notifyWaiter) event.preventDefault(); // arrow keys and Space would scroll
      this.#notifyWaiter?.();
    });
  }

  /**
   * Show a stimulus once its media have loaded and the gap has elapsed, and time the response.
   * @param {{timeout_s?: number | null}} trial
   * @param {object} stimulus
   * @param {() => void} stimulus.show Makes the stimulus visible synchronously. Called at the start of a frame.
   * @param {() => void} stimulus.hide
   * @param {MediaResource[]} [stimulus.media]
   * @param {number} [stimulus.duration_s] Hide the stimulus after this time, rounded to one or more whole frames, and
   *   continue to wait. The measured duration is returned as `metadata.shown_ms`.
   * @param {() => Promise<number>} [stimulus.waitForOnset] For a stimulus that starts later than the frame of `show`.
   *   It resolves, once the stimulus has started, to the onset on the clock of `performance.now`.
   * @param {Answer[]} [stimulus.answers] Replace the box's answers, as for a question about confidence.
   * @param {number} [stimulus.gap_s] Replaces the box's gap.
   * @returns {Promise<Response>}
   */
  async present({ timeout_s }, { show, hide, media = [], duration_s, waitForOnset = waitForFrame, answers, gap_s }) {
    if (answers) validateAnswers(answers);
    this.#temporaryAnswers = answers;
    await loadMedia(media);
    await this.#timer.waitForGap(gap_s ?? this.#gap_s);
    const framePeriod_ms = await measureFramePeriod();
    show();
    const drawn_ms = performance.now();
    // A frame's content reaches the screen at the start of the next frame.
    const onset_ms = Math.max(await waitForOnset(), drawn_ms);
    const deadline_ms = onset_ms + 1000 * (timeout_s ?? Infinity);
    const flash = duration_s === undefined ? undefined : startFlash(onset_ms, 1000 * duration_s, framePeriod_ms, hide);

    const isAnswer = (/** @type {Press} */ press) => this.#fieldsByPress.get(press);
    const findPress = (/** @type {Press["status"]} */ status) =>
      this.#timer.presses.find(
        (press) =>
          press.status === status && press.down_ms >= onset_ms && press.down_ms <= deadline_ms && isAnswer(press),
      );
    await this.#waitUntil(() => findPress("confirmed"), deadline_ms);
    const shown_ms = flash ? await flash.stop() : void hide();
    await this.#waitUntil(() => findPress("confirmed") || !findPress("pending"), deadline_ms + TAP_GRACE_PERIOD_MS);
    const press = findPress("confirmed") ?? findPress("pending"); // still pending: a stationary long press

    this.#temporaryAnswers = undefined;
    const end_ms = press?.down_ms ?? deadline_ms;
    return {
      ...this.#timer.endTrial({ drawn_ms, onset_ms, end_ms, answered: Boolean(press), isAnswer }),
      ...(press && this.#fieldsByPress.get(press)),
      metadata: { device: press?.device, shown_ms },
    };
  }

  /** Discard the recorded presses. Call it after a pause that ends with a response key or button. */
  clear() {
    this.#timer.presses = [];
  }

  /** Remove the event listeners. */
  close() {
    this.#timer.close();
  }

  /** @param {() => unknown} condition Evaluated after each press event. @param {number} deadline_ms */
  async #waitUntil(condition, deadline_ms) {
    while (!condition() && performance.now() < deadline_ms) {
      await new Promise((resolve) => {
        this.#notifyWaiter = () => resolve(undefined);
        if (deadline_ms < Infinity) setTimeout(resolve, deadline_ms - performance.now());
      });
    }
    this.#notifyWaiter = undefined;
  }
}

/** @param {Answer[]} answers */
function validateAnswers(answers) {
  if (!answers.length || answers.some(({ key, element }) => !key && !element))
    throw new Error("`answers` must be non-empty, and each answer needs a `key` or an `element`.");
}

/** @param {Press} press @param {Answer[]} answers @returns {Response | undefined} The fields that `press` gives. */
function readAnswer({ key, path }, answers) {
  const activatesElement = key === undefined || key === "enter" || key === " ";
  const answer =
    answers.find((answer) => [answer.key ?? []].flat().some((name) => name.toLowerCase() === key)) ??
    answers.find(({ element }) => activatesElement && element && path.includes(element));
  if (!answer) return undefined;
  const value = typeof answer.value === "function" ? answer.value() : answer.value;
  if (Number.isNaN(value)) return undefined;
  const entries = Object.entries({ ...answer, value });
  return Object.fromEntries(entries.filter(([name, field]) => ANSWER_FIELDS.includes(name) && field !== undefined));
}

/**
 * Call `hide` in the frame that brings the stimulus's duration closest to `duration_ms`. Call this in the onset frame.
 * @param {number} onset_ms @param {number} duration_ms @param {number} framePeriod_ms @param {() => void} hide
 * @returns {{stop: () => Promise<number | undefined>}} `stop` hides the stimulus if it is still visible, and resolves
 *   to the measured duration in ms; undefined if the tab was hidden first.
 */
function startFlash(onset_ms, duration_ms, framePeriod_ms, hide) {
  let lastFrame_ms = onset_ms + duration_ms - 1.5 * framePeriod_ms;
  const measureDuration = async () => {
    /** @type {number | undefined} */
    let frame_ms = onset_ms;
    while (frame_ms !== undefined && frame_ms < lastFrame_ms) frame_ms = await waitForVisibleFrame();
    hide();
    const offset_ms = await waitForVisibleFrame();
    return offset_ms && Math.round(offset_ms - onset_ms);
  };
  const measuredDuration = measureDuration();
  return {
    stop() {
      lastFrame_ms = -Infinity;
      return measuredDuration;
    },
  };
}

/**
 * Measure the current frame period, which changes with the display and with power saving. Resolves at a frame's start.
 * @returns {Promise<number>} The shorter of two frame intervals in ms, so that one dropped frame has no effect.
 */
async function measureFramePeriod() {
  const [first_ms, second_ms, third_ms] = [await waitForFrame(), await waitForFrame(), await waitForFrame()];
  return Math.min(second_ms - first_ms, third_ms - second_ms);
}

/** @returns {Promise<number>} The start time of the next frame. The caller resumes before that frame is rendered. */
export function waitForFrame() {
  return new Promise(requestAnimationFrame);
}

/** @returns {Promise<number | undefined>} Like `waitForFrame`, but undefined if the tab is hidden and has no frames. */
function waitForVisibleFrame() {
  const listener = new AbortController();
  return new Promise((resolve) => {
    if (document.hidden) return resolve(undefined);
    document.addEventListener("visibilitychange", () => resolve(undefined), { signal: listener.signal });
    requestAnimationFrame(resolve);
  }).finally(() => listener.abort());
}

/**
 * Play sounds one after another, and return the onset of the last for `ResponseBox.present`. Call it in `show`.
 * @param {AudioContext} context @param {AudioBuffer[]} buffers
 * @param {(index: number) => void} [onStart] Called as each sound starts.
 * @returns {{waitForOnset: () => Promise<number>, stop: () => void}}
 */
export function playSounds(context, buffers, onStart) {
  let nextStart_s = context.currentTime + SOUND_LEAD_S;
  const sounds = buffers.map((buffer) => {
    const [source, start_s] = [new AudioBufferSourceNode(context, { buffer }), nextStart_s];
    source.connect(context.destination);
    source.start(start_s);
    nextStart_s += buffer.duration + SOUND_GAP_S;
    return { source, start_s };
  });
  async function waitForOnset() {
    let onset_ms = 0;
    for (const [index, { start_s }] of sounds.entries()) {
      // The timestamp pairs the sample that is leaving the output device with the page's clock.
      while ((context.getOutputTimestamp().contextTime ?? 0) < start_s) await waitForDuration(5);
      const { contextTime = 0, performanceTime = 0 } = context.getOutputTimestamp();
      onset_ms = performanceTime - 1000 * (contextTime - start_s);
      onStart?.(index);
    }
    return onset_ms;
  }
  return { waitForOnset, stop: () => sounds.forEach(({ source }) => source.stop()) };
}

/** Create an `AudioContext` that resumes at each click or key press, which browsers require before they play. */
export function createAudioContext() {
  const context = new AudioContext();
  for (const type of ["click", "keydown"]) addEventListener(type, () => context.resume(), { capture: true });
  return context;
}

/**
 * Wait until fonts are loaded, images are decoded, and audio and video can play through. Failed loads are retried.
 * @param {MediaResource[]} media
 */
export async function loadMedia(media) {
  const elements = media.filter((resource) => resource instanceof HTMLElement);
  await Promise.all([document.fonts.ready, ...media, reportIfSlow(Promise.all(elements.map(loadElement)))]);
  if (elements.length) setNotice(null);
}

/** @param {HTMLImageElement | HTMLMediaElement} element */
function loadElement(element) {
  return retryLoad(async (failureCount) => {
    if (element instanceof HTMLImageElement) {
      if (failureCount) element.setAttribute("src", element.src);
      await element.decode();
    } else if (element.readyState < element.HAVE_ENOUGH_DATA) await waitUntilPlayable(element);
  });
}

/** Load an audio or video element until it can play through; reject if that fails. @param {HTMLMediaElement} element */
export function waitUntilPlayable(element) {
  return new Promise((resolve, reject) => {
    element.addEventListener("canplaythrough", resolve, { once: true });
    element.addEventListener("error", reject, { once: true, capture: true });
    element.preload = "auto";
    element.load();
  });
}

/**
 * Call `load` until it succeeds or throws an `RtgpError`, with a notice after each failure.
 * @template T @param {(failureCount: number) => Promise<T>} load
 */
async function retryLoad(load) {
  for (let failureCount = 0; ; failureCount++) {
    try {
      return await load(failureCount);
    } catch (error) {
      setNotice(error instanceof RtgpError ? getErrorMessage(error) : messages.media);
      if (error instanceof RtgpError) throw error;
      await waitForDuration(1000);
    }
  }
}

// ---------------------------------------------------------------------------------------------------------------------
// Utilities

/** @param {number} duration_ms */
function waitForDuration(duration_ms) {
  return new Promise((resolve) => setTimeout(resolve, duration_ms));
}

/** @param {unknown} first @param {unknown} second */
function isSameJson(first, second) {
  return JSON.stringify(first) === JSON.stringify(second);
}

/** @param {number} byteCount */
function generateRandomHex(byteCount) {
  const bytes = crypto.getRandomValues(new Uint8Array(byteCount));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * The 64-bit FNV-1a hash of a value's JSON. `crypto.subtle` is asynchronous, and unavailable on plain HTTP.
 * @param {unknown} value
 */
function computeHash(value) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(JSON.stringify(value))) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash.toString(16);
}
