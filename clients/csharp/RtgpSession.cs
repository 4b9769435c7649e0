// A client of an rtgp server, for Unity. Copy this file into Assets: it needs .NET Standard 2.1 and nothing else.
//
//     using (var session = await RtgpSession.JoinAsync(link, "p01", Application.persistentDataPath))
//     {
//         var trial = await session.NextTrialAsync();
//         while (!(bool)trial["done"])
//         {
//             ... // show (float)trial["stimulus"]["contrast"]
//             await session.RespondAsync(choice, rtSeconds);
//             trial = await session.NextTrialAsync();
//         }
//     }
//
// All disk and network access runs on the thread pool. After a crash, the same link and participant resume the session.

using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Http.Headers;
using System.Security.Cryptography;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;
using Fields = System.Collections.Generic.Dictionary<string, object>;

namespace Rtgp
{
    public sealed class RtgpOptions
    {
        /// <summary>The total time for which a request is retried, for example during a server restart.</summary>
        public TimeSpan RetryTimeout = TimeSpan.FromSeconds(60);
        /// <summary>The timeout of each attempt.</summary>
        public TimeSpan RequestTimeout = TimeSpan.FromSeconds(15);
        /// <summary>Further fields of the session, such as seed, metadata or secret.</summary>
        public IDictionary<string, object> SessionFields = new Fields();
        /// <summary>Called on the thread pool if a trial already has another response.</summary>
        public Action<string> LogWarning = Console.Error.WriteLine;
    }

    public sealed class RtgpException : Exception
    {
        /// <summary>The HTTP status, or 0 without a reply.</summary>
        public int Status { get; }
        /// <summary>The error body's code, such as "session_deleted", or null.</summary>
        public string Code { get; }

        public RtgpException(string message, int status = 0, string code = null) : base(message)
        {
            Status = status;
            Code = code;
        }
    }

    /// <summary>One participant's session. Its calls run one at a time, in the order in which they were made.</summary>
    public sealed class RtgpSession : IDisposable
    {
        /// <summary>Changes if the session is recreated after a database restore.</summary>
        public string Id { get; private set; }

        readonly RtgpOptions options;
        readonly Transport transport;
        readonly ResumeStore store;
        readonly string experimentId, joinToken;
        readonly Fields startBody;
        readonly object queueLock = new object();
        Task lastOperation = Task.CompletedTask;
        string token;
        Json shown, unsent;
        Json nextReply; // the reply that NextTrialAsync has not yet returned, or the final one
        bool isPending, isRepeat, isFinished;

        /// <summary>Start or resume a session. Its state is saved in resumeDirectory until it ends.</summary>
        public static Task<RtgpSession> JoinAsync(
            string link, string participant, string resumeDirectory, RtgpOptions options = null)
        {
            return Task.Run(async () =>
            {
                var session = new RtgpSession(link, participant, resumeDirectory, options ?? new RtgpOptions());
                try
                {
                    await session.RestoreStateAsync();
                    await session.StartAsync();
                    return session;
                }
                catch
                {
                    session.Dispose();
                    throw;
                }
            });
        }

        /// <summary>
        /// The reply: done, and unless that is true, index, stimulus, timeout_s, target (with alternatives; from 0) and
        /// the rest. After RespondAsync, it needs no request.
        /// </summary>
        public Task<Json> NextTrialAsync() => Enqueue(async () =>
        {
            var trial = nextReply = nextReply ?? await FetchNextReplyAsync();
            if ((bool)trial["done"])
            {
                if (!isFinished) store.ClearState();
                isPending = false;
                isFinished = true;
                return trial;
            }
            nextReply = null;
            var proposal = new Fields { ["stimulus"] = trial["stimulus"], ["source"] = trial["source"] };
            if (trial.Find("target") != null) proposal["target"] = trial["target"];
            var current = Json.From(new Fields { ["index"] = trial["index"], ["proposal"] = proposal });
            isRepeat = current.ToString() == shown?.ToString();
            SaveState(current, null);
            isPending = true;
            return trial;
        });

        /// <summary>Respond with true or false, 1 or 0, a letter or "tie"; a null choice is a timeout.</summary>
        public Task RespondAsync(object choice, double? rtSeconds)
        {
            var outcome = choice == null ? "timeout" : "answered";
            return RespondAsync(new Fields { ["choice"] = choice, ["rt_s"] = rtSeconds, ["outcome"] = outcome });
        }

        /// <summary>
        /// Save a response on disk, then exchange it for the next trial in one request. It may have any fields of the
        /// HTTP API, such as rating, value, selected or confidence.
        /// </summary>
        public Task RespondAsync(IDictionary<string, object> response)
        {
            var snapshot = Json.From(new Fields(response)); // the caller may modify response after this call
            return Enqueue(async () =>
            {
                if (!isPending)
                    throw new InvalidOperationException("RespondAsync was called, but no trial is pending");
                var body = snapshot.Members.ToDictionary(member => member.Key, member => (object)member.Value);
                var flags = new List<string>();
                var givenFlags = snapshot.Find("flags");
                if (givenFlags != null)
                    flags.AddRange((givenFlags.Items ?? new[] { givenFlags }).Select(flag => (string)flag));
                if (isRepeat) flags.Add("seen_twice");
                if ((double?)snapshot.Find("rt_s") < 0) // a press before the onset
                {
                    body.Remove("rt_s");
                    flags.Add("early_press");
                }
                body["flags"] = flags.Distinct();
                body["proposal"] = shown["proposal"];
                SaveState(shown, Json.From(body));
                isPending = false;
                return nextReply = await FetchNextReplyAsync();
            });
        }

        /// <summary>The participant's estimate. The experiment must set participants.show_estimate.</summary>
        public Task<Json> GetEstimateAsync() => Enqueue(() => RequestWithTokenAsync(HttpMethod.Get, "estimate"));

        /// <summary>Cancel all requests. An unsent response stays on disk for the next JoinAsync.</summary>
        public void Dispose() => transport.Dispose();

        RtgpSession(string link, string participant, string resumeDirectory, RtgpOptions options)
        {
            var match = Regex.Match(link.Trim(), @"^(https?://[^?]+)/join/([^/?]+)\?(?:.*&)?token=([^&#]+)");
            if (!match.Success)
                throw new ArgumentException(
                    $"link must have the form http://127.0.0.1:8000/join/ID?token=TOKEN, got \"{link}\"");
            this.options = options;
            experimentId = match.Groups[2].Value;
            joinToken = Uri.UnescapeDataString(match.Groups[3].Value);
            startBody = new Fields(options.SessionFields) { ["participant"] = participant };
            if (!startBody.ContainsKey("secret")) startBody["secret"] = null;
            var identity = Json.From(new[] { experimentId, participant, startBody["secret"] }).ToString();
            using (var sha256 = SHA256.Create())
            {
                var digest = FormatHex(sha256.ComputeHash(Encoding.UTF8.GetBytes(identity)).Take(8));
                store = new ResumeStore(resumeDirectory, "rtgp-resume-" + digest);
            }
            transport = new Transport(match.Groups[1].Value, options);
        }

        async Task RestoreStateAsync()
        {
            var state = await store.ReadStateAsync(options.RetryTimeout);
            if (state.Find("deleted") != null) throw CreateDeletionException();
            startBody["secret"] = (string)state.Find("secret") ?? startBody["secret"] ?? GenerateSecret();
            SaveState(state.Find("shown"), state.Find("unsent"));
        }

        async Task StartAsync()
        {
            try
            {
                var path = $"experiments/{experimentId}/sessions";
                var started = await transport.RequestAsync(HttpMethod.Post, path, joinToken, startBody);
                Id = (string)started["id"];
                token = (string)started["token"];
            }
            catch (RtgpException error) when (error.Code == "session_deleted")
            {
                isPending = false;
                store.WriteState(new Fields { ["deleted"] = true });
                throw CreateDeletionException();
            }
        }

        // Requests the next trial, and delivers the unsent response, if any, in the same request.
        async Task<Json> FetchNextReplyAsync()
        {
            if (unsent == null) return await RequestWithTokenAsync(HttpMethod.Post, "next");
            Json reply = null;
            try
            {
                var body = new Fields { ["index"] = shown["index"], ["response"] = unsent };
                reply = await RequestWithTokenAsync(HttpMethod.Post, "next", body);
            }
            catch (RtgpException error) when (error.Status == 409)
            {
                options.LogWarning($"The response was not stored. {error.Message}");
            }
            catch (RtgpException error) when (error.Status == 413 || error.Status == 422)
            {
                SaveState(shown, null); // an invalid response would block the session permanently
                throw;
            }
            SaveState(shown, null);
            return reply ?? await FetchNextReplyAsync();
        }

        // 401 means that the session was deleted, or is missing from a restored database. Starting it again with the
        // same secret then gets 410, or recreates it.
        async Task<Json> RequestWithTokenAsync(HttpMethod method, string path, object body = null)
        {
            Func<Task<Json>> send = () => transport.RequestAsync(method, $"sessions/{Id}/{path}", token, body);
            try
            {
                return await send();
            }
            catch (RtgpException error) when (error.Status == 401)
            {
            }
            await StartAsync();
            return await send();
        }

        void SaveState(Json newShown, Json newUnsent)
        {
            store.WriteState(new Fields
            {
                ["participant"] = startBody["participant"],
                ["secret"] = startBody["secret"],
                ["shown"] = newShown,
                ["unsent"] = newUnsent,
            });
            shown = newShown;
            unsent = newUnsent;
        }

        Task<T> Enqueue<T>(Func<Task<T>> operation)
        {
            lock (queueLock)
            {
                var task = lastOperation.ContinueWith(_ => operation(), TaskScheduler.Default).Unwrap();
                lastOperation = task;
                return task;
            }
        }

        RtgpException CreateDeletionException() => new RtgpException(
            $"This participant's session was deleted. To start a new one, remove {store.Pattern}",
            410, "session_deleted");

        static string GenerateSecret()
        {
            var bytes = new byte[32];
            using (var generator = RandomNumberGenerator.Create()) generator.GetBytes(bytes);
            return FormatHex(bytes);
        }

        static string FormatHex(IEnumerable<byte> bytes) => string.Concat(bytes.Select(value => value.ToString("x2")));
    }

    /// <summary>Sends idempotent requests, and retries network errors, timeouts, 408, 429 and 5xx.</summary>
    sealed class Transport : IDisposable
    {
        readonly string address;
        readonly TimeSpan retryTimeout;
        readonly HttpClient client;
        readonly CancellationTokenSource disposal = new CancellationTokenSource();

        public Transport(string address, RtgpOptions options)
        {
            this.address = address;
            retryTimeout = options.RetryTimeout;
            // Following a redirect would send the token to another URL.
            client = new HttpClient(new HttpClientHandler { AllowAutoRedirect = false, UseProxy = false });
            client.Timeout = options.RequestTimeout;
            client.DefaultRequestHeaders.ExpectContinue = false;
        }

        public async Task<Json> RequestAsync(HttpMethod method, string path, string token, object body)
        {
            var url = $"{address}/v1/{path}";
            var text = Json.From(body)?.ToString();
            var stopwatch = Stopwatch.StartNew();
            for (var backoffSeconds = 0.1; ; backoffSeconds = Math.Min(2 * backoffSeconds, 2))
            {
                var delay = TimeSpan.FromSeconds(backoffSeconds);
                RtgpException error;
                try
                {
                    using (var request = new HttpRequestMessage(method, url))
                    {
                        request.Headers.Authorization = new AuthenticationHeaderValue("Bearer", token);
                        if (text != null) request.Content = new StringContent(text, Encoding.UTF8, "application/json");
                        using (var reply = await client.SendAsync(request, disposal.Token))
                        {
                            var bytes = await reply.Content.ReadAsByteArrayAsync();
                            var json = Json.TryParse(Encoding.UTF8.GetString(bytes));
                            if (reply.IsSuccessStatusCode && json?.Members != null) return json;
                            error = CreateHttpException($"{method} {url}", reply, json);
                            if (reply.Headers.RetryAfter?.Delta > delay) delay = reply.Headers.RetryAfter.Delta.Value;
                        }
                    }
                }
                catch (Exception cause) when (IsNetworkError(cause))
                {
                    disposal.Token.ThrowIfCancellationRequested();
                    error = new RtgpException($"{method} {url}: no reply ({cause.GetBaseException().Message})");
                }
                var isTransient = error.Status >= 500 || new[] { 0, 408, 429 }.Contains(error.Status);
                if (!isTransient || stopwatch.Elapsed + delay > retryTimeout) throw error;
                await Task.Delay(delay, disposal.Token);
            }
        }

        public void Dispose()
        {
            disposal.Cancel();
            client.Dispose();
        }

        // Mono also reports an aborted request as WebException or ObjectDisposedException.
        static bool IsNetworkError(Exception cause) =>
            cause is HttpRequestException || cause is IOException || cause is OperationCanceledException
            || cause is WebException || cause is ObjectDisposedException;

        static RtgpException CreateHttpException(string description, HttpResponseMessage reply, Json body)
        {
            var detail = reply.Headers.Location != null
                ? $"the server has moved to {reply.Headers.Location}"
                : body?.Find("detail")?.Text ?? "the reply is not from an rtgp server";
            var status = (int)reply.StatusCode;
            return new RtgpException($"{description}: {status} {detail}", status, body?.Find("code")?.Text);
        }
    }

    /// <summary>
    /// A session's state, in the files STEM.VERSION.json. The highest version that is complete is the current one.
    /// On Windows, a file cannot be replaced or deleted while a virus scanner or sync tool has it open. So every write
    /// creates a new file, and no write depends on deleting an older one.
    /// </summary>
    sealed class ResumeStore
    {
        readonly string directory, stem;

        public string Pattern => Path.Combine(directory, stem + ".*.json");

        public ResumeStore(string directory, string stem)
        {
            this.directory = Directory.CreateDirectory(directory).FullName;
            this.stem = stem;
        }

        /// <summary>The current state, or {}. Waits up to timeout for a file that another process has locked.</summary>
        public async Task<Json> ReadStateAsync(TimeSpan timeout)
        {
            var stopwatch = Stopwatch.StartNew();
            while (true)
            {
                try
                {
                    var states = ListVersions().Reverse()
                        .Select(GetPath).Select(File.ReadAllText).Select(Json.TryParse);
                    return states.FirstOrDefault(state => state != null) ?? Json.From(new Fields());
                }
                catch (Exception error) when (IsAccessError(error) && stopwatch.Elapsed < timeout)
                {
                }
                await Task.Delay(100);
            }
        }

        public void WriteState(Fields state)
        {
            var olderVersions = ListVersions().ToList();
            var bytes = Encoding.UTF8.GetBytes(Json.From(state).ToString());
            using (var file = new FileStream(GetPath(olderVersions.LastOrDefault() + 1), FileMode.CreateNew))
            {
                file.Write(bytes, 0, bytes.Length);
                file.Flush(flushToDisk: true);
            }
            foreach (var version in olderVersions) TryDelete(version);
        }

        /// <summary>Delete all versions. If one is locked, an empty state remains to supersede it.</summary>
        public void ClearState()
        {
            WriteState(new Fields());
            foreach (var version in ListVersions())
                if (!TryDelete(version)) return;
        }

        IEnumerable<int> ListVersions() => Directory.GetFiles(directory, stem + ".*")
            .Select(path => Regex.Match(Path.GetFileName(path), $@"^{stem}\.([0-9]+)\.json$"))
            .Where(match => match.Success)
            .Select(match => int.Parse(match.Groups[1].Value, CultureInfo.InvariantCulture))
            .OrderBy(version => version);

        string GetPath(int version) => Path.Combine(directory, $"{stem}.{version}.json");

        bool TryDelete(int version)
        {
            try
            {
                File.Delete(GetPath(version));
                return true;
            }
            catch (Exception error) when (IsAccessError(error))
            {
                return false;
            }
        }

        static bool IsAccessError(Exception error) => error is IOException || error is UnauthorizedAccessException;
    }

    /// <summary>
    /// An immutable JSON value. Index it by name, and cast it to double, float, int, bool or string; JSON's null is
    /// null. It keeps its source text, so that a proposal returns to the server unchanged.
    /// </summary>
    public sealed class Json
    {
        /// <summary>An object's members; otherwise null.</summary>
        public IReadOnlyDictionary<string, Json> Members { get; private set; }
        /// <summary>An array's items; otherwise null.</summary>
        public IReadOnlyList<Json> Items { get; private set; }
        /// <summary>A string's value; otherwise null.</summary>
        public string Text { get; private set; }

        static readonly Regex TokenPattern = new Regex(
            @"\G\s*(""(?>[^""\\]+|\\.)*""|-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null|[\[\]{}:,])");
        string source;

        Json() { }

        public Json this[string name] => Members != null && Members.ContainsKey(name)
            ? Members[name]
            : throw new KeyNotFoundException($"\"{name}\" is not a member of {source}");

        /// <summary>The member with this name, or null.</summary>
        public Json Find(string name) => Members != null && Members.ContainsKey(name) ? Members[name] : null;

        /// <summary>The JSON text.</summary>
        public override string ToString() => source;

        public static explicit operator double(Json value) =>
            double.Parse(value?.source ?? "null", NumberStyles.Float, CultureInfo.InvariantCulture);
        public static explicit operator double?(Json value) => value == null ? default(double?) : (double)value;
        public static explicit operator float(Json value) => (float)(double)value;
        public static explicit operator int(Json value) => Convert.ToInt32((double)value);
        public static explicit operator bool(Json value) => bool.Parse(value?.source ?? "null");
        public static explicit operator string(Json value) => value?.Text ?? value?.source;

        /// <summary>Convert scalars, dictionaries and sequences. NaN and infinity become null.</summary>
        public static Json From(object value) => TryParse(Encode(value));

        /// <summary>Parse text, or return null if it is not complete JSON.</summary>
        public static Json TryParse(string text)
        {
            try
            {
                var offset = 0;
                var value = ReadValue(text, ref offset);
                return text.Substring(offset).Trim().Length == 0 ? value : null;
            }
            catch (Exception error) when (error is FormatException || error is ArgumentException)
            {
                return null;
            }
        }

        static Json ReadValue(string text, ref int offset)
        {
            var start = offset;
            var token = ReadToken(text, ref offset);
            if (token == "null") return null;
            var value = new Json();
            if (token == "{")
            {
                var members = new Dictionary<string, Json>();
                while (!SkipToken(text, ref offset, "}"))
                {
                    var hasSeparator = members.Count == 0 || SkipToken(text, ref offset, ",");
                    var name = ReadValue(text, ref offset)?.Text;
                    if (!hasSeparator || name == null || !SkipToken(text, ref offset, ":"))
                        throw CreateSyntaxException(offset);
                    members[name] = ReadValue(text, ref offset);
                }
                value.Members = members;
            }
            else if (token == "[")
            {
                var items = new List<Json>();
                while (!SkipToken(text, ref offset, "]"))
                {
                    if (items.Count > 0 && !SkipToken(text, ref offset, ",")) throw CreateSyntaxException(offset);
                    items.Add(ReadValue(text, ref offset));
                }
                value.Items = items;
            }
            else if (token[0] == '"') value.Text = Regex.Unescape(token.Substring(1, token.Length - 2));
            else if ("]}:,".IndexOf(token[0]) >= 0) throw CreateSyntaxException(offset);
            value.source = text.Substring(start, offset - start).Trim();
            return value;
        }

        static string ReadToken(string text, ref int offset)
        {
            var match = TokenPattern.Match(text, offset);
            if (!match.Success) throw CreateSyntaxException(offset);
            offset += match.Length;
            return match.Groups[1].Value;
        }

        static bool SkipToken(string text, ref int offset, string expected)
        {
            var end = offset;
            if (ReadToken(text, ref end) != expected) return false;
            offset = end;
            return true;
        }

        static FormatException CreateSyntaxException(int offset) =>
            new FormatException($"invalid JSON at offset {offset}");

        static string Encode(object value)
        {
            if (value == null) return "null";
            if (value is Json) return value.ToString();
            if (value is bool) return (bool)value ? "true" : "false";
            if (value is string || value is char || value is Enum)
            {
                MatchEvaluator escapeCharacter = match => $"\\u{(int)match.Value[0]:x4}";
                return "\"" + Regex.Replace(value.ToString(), @"[^ -~]|[""\\]", escapeCharacter) + "\"";
            }
            if (value is double || value is float)
            {
                var number = Convert.ToDouble(value);
                if (double.IsNaN(number) || double.IsInfinity(number)) return "null";
                return ((IFormattable)value).ToString(value is double ? "G17" : "R", CultureInfo.InvariantCulture);
            }
            if (value is decimal || value.GetType().IsPrimitive)
                return Convert.ToString(value, CultureInfo.InvariantCulture);
            if (value is IDictionary)
            {
                var members = (IDictionary)value;
                Func<object, string> encodeMember = name =>
                    Encode(Convert.ToString(name, CultureInfo.InvariantCulture)) + ":" + Encode(members[name]);
                return "{" + string.Join(",", members.Keys.Cast<object>().Select(encodeMember)) + "}";
            }
            if (value is IEnumerable)
                return "[" + string.Join(",", ((IEnumerable)value).Cast<object>().Select(Encode)) + "]";
            throw new ArgumentException($"{value.GetType()} is not JSON serializable; pass a dictionary or an array");
        }
    }
}
