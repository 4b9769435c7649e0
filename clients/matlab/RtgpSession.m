classdef RtgpSession < handle
    % RTGPSESSION  One participant's session on an rtgp server, for MATLAB and GNU Octave.
    %
    %     session = RtgpSession(link, 'p01');
    %     trial = session.nextTrial();
    %     while ~trial.done
    %         [choice, rt_s] = runMyTrial(trial.stimulus);
    %         session.respond('choice', choice, 'rt_s', rt_s);
    %         trial = session.nextTrial();
    %     end
    %
    % After a crash, the same link and participant resume the same session.
    %
    % An error's identifier is rtgp:no_reply, rtgp:session_deleted, rtgp:experiment_closed, or rtgp:http_ followed
    % by the status. Requests use the operating system's curl, because Octave's webwrite reports no HTTP status.

    properties (SetAccess = private)
        id = ''  % Changes if the session is recreated after a database restore.
    end

    properties (Access = private, Transient)
        address
        experimentId
        joinToken
        token
        options
        startBody
        resumeDirectory
        state
        isPending = false  % Whether a trial awaits its response.
        isRepeat = false   % Whether that trial was shown before.
        nextReply = []     % The reply of next that nextTrial has not yet returned, or the final one.
    end

    methods
        function self = RtgpSession(link, participant, varargin)
            % Start or resume a session. link is the experiment's link for participants. Name-value options:
            %   resume_directory   where the state is saved until the session ends ('data')
            %   retry_timeout_s    the total time for which a request is retried (60)
            %   request_timeout_s  the timeout of each attempt (15)
            % Any other name, such as seed, metadata or secret, is sent as a field of the session.
            parts = regexp(strtrim(char(link)), '^(https?://[^?]+)/join/([^/?]+)\?(?:[^&]*&)*token=([^&#]+)', ...
                'tokens', 'once');
            if isempty(parts)
                error('rtgp:invalid_argument', ...
                    'link must have the form http://127.0.0.1:8000/join/ID?token=TOKEN, got "%s"', char(link));
            end
            [self.address, self.experimentId, self.joinToken] = parts{:};
            if isnumeric(participant)
                participant = num2str(participant);
            end

            body = parseFields(varargin);
            body.participant = char(participant);
            self.options = struct('resume_directory', 'data', 'retry_timeout_s', 60, 'request_timeout_s', 15);
            for name = fieldnames(self.options)'
                if isfield(body, name{1})
                    self.options.(name{1}) = body.(name{1});
                    body = rmfield(body, name{1});
                end
            end

            secret = char(getField(body, 'secret', ''));
            digest = computeDigest(encodeJson({self.experimentId, body.participant, secret}));
            self.resumeDirectory = createPrivateDirectory( ...
                fullfile(char(self.options.resume_directory), ['rtgp-resume-' digest]));
            self.state = readState(self.resumeDirectory, self.options.retry_timeout_s);
            if isfield(self.state, 'deleted')
                self.throwDeletionError();
            end
            if ~isfield(self.state, 'secret')
                if isempty(secret)
                    secret = generateSecret();
                end
                self.saveState(struct('participant', body.participant, 'secret', secret));
            end
            body.secret = self.state.secret;
            self.startBody = body;
            self.startSession();
        end

        function trial = nextTrial(self)
            % Return the server's reply: done, and until that is true, index, stimulus, timeout_s, target (with
            % alternatives; from 0) and the rest. After respond, it needs no request. An unanswered trial is repeated.
            if isempty(self.nextReply)
                self.fetchNextReply();
            end
            trial = self.nextReply;
            self.isPending = ~trial.done;
            if trial.done
                if ~isempty(fieldnames(self.state))
                    clearState(self.resumeDirectory);
                    self.state = struct();
                end
                return
            end
            self.nextReply = [];
            shown = struct('index', trial.index, 'stimulus', {trial.stimulus}, 'source', trial.source);
            if isfield(trial, 'target')
                shown.target = trial.target;
            end
            shownText = encodeJson(shown);
            self.isRepeat = strcmp(shownText, encodeJson(getField(self.state, 'shown', [])));
            % A deep copy, since a containers.Map is a handle that the caller may modify.
            self.saveState(setfield(self.state, 'shown', decodeJson(shownText)));
        end

        function respond(self, varargin)
            % Save the response on disk, then exchange it for the next trial in one request, which blocks. Takes any
            % fields of a response, as name-value pairs or a struct: respond('choice', 1, 'rt_s', 0.62),
            % respond('rating', 4) or respond('outcome', 'timeout').
            if ~self.isPending
                error('rtgp:no_pending_trial', 'respond takes one response for each trial, but no trial is pending');
            end
            response = parseFields(varargin);
            flags = getField(response, 'flags', {});
            if isempty(flags)
                flags = {};
            end
            flags = reshape(cellstr(flags), 1, []);
            if self.isRepeat
                flags{end + 1} = 'seen_twice';
            end
            rt_s = getField(response, 'rt_s', []);
            if isnumeric(rt_s) && isscalar(rt_s) && rt_s < 0  % a press before the onset
                response.rt_s = [];
                flags{end + 1} = 'early_press';
            end
            response.flags = unique(flags);
            response.proposal = rmfield(self.state.shown, 'index');
            self.saveState(setfield(self.state, 'unsent', response));
            self.isPending = false;
            self.fetchNextReply();
        end

        function estimate = getEstimate(self)
            % Return the participant's estimate. The experiment must set participants.show_estimate.
            estimate = self.checkReply(self.requestWithToken('GET', 'estimate', []));
        end
    end

    methods (Access = private)
        function startSession(self)
            path = ['experiments/' self.experimentId '/sessions'];
            started = self.checkReply(self.requestWithRetries('POST', path, self.joinToken, self.startBody));
            self.id = started.id;
            self.token = started.token;
        end

        function fetchNextReply(self)
            % Request the next trial, and deliver the unsent response, if any, in the same request.
            body = struct();
            if isfield(self.state, 'unsent')
                body = struct('index', self.state.shown.index, 'response', self.state.unsent);
            end
            reply = self.requestWithToken('POST', 'next', body);
            % A response that got 409, 413 or 422 would be rejected on every retry, and block the session.
            if isfield(body, 'response') && (reply.ok || any(reply.status == [409 413 422]))
                self.saveState(rmfield(self.state, 'unsent'));
                if reply.status == 409
                    warning('rtgp:http_409', 'The response was not stored. %s', reply.message);
                    reply = self.requestWithToken('POST', 'next', struct());
                end
            end
            self.nextReply = self.checkReply(reply);
        end

        function reply = requestWithToken(self, method, path, body)
            % 401 means that the session was deleted, or is missing from a restored database. Starting it again
            % with the same secret then gets 410, or recreates it.
            reply = self.requestWithRetries(method, ['sessions/' self.id '/' path], self.token, body);
            if reply.status == 401
                self.startSession();
                reply = self.requestWithRetries(method, ['sessions/' self.id '/' path], self.token, body);
            end
        end

        function reply = requestWithRetries(self, method, path, token, body)
            timer = tic;
            backoff_s = 0.1;
            while true
                reply = sendRequest(method, [self.address '/v1/' path], token, body, self.options.request_timeout_s);
                delay_s = max(backoff_s, reply.retryAfter_s);
                if ~reply.isTransient || toc(timer) + delay_s > self.options.retry_timeout_s
                    return
                end
                pause(delay_s);
                backoff_s = min(2 * backoff_s, 2);
            end
        end

        function body = checkReply(self, reply)
            % Return the body of a successful reply, and throw the error of any other.
            if strcmp(reply.code, 'session_deleted')
                self.isPending = false;
                self.saveState(struct('deleted', true));
                self.throwDeletionError();
            elseif ~reply.ok
                error(['rtgp:' reply.code], '%s', reply.message);
            end
            body = reply.body;
        end

        function throwDeletionError(self)
            error('rtgp:session_deleted', ...
                'This participant''s session was deleted. To start a new one, remove %s', self.resumeDirectory);
        end

        function saveState(self, state)
            writeState(self.resumeDirectory, state);
            self.state = state;
        end
    end
end

%% HTTP

function reply = sendRequest(method, url, token, body, timeout_s)
    % One attempt. The request is passed in files, so that no token or user's text is on a command line.
    if ~isempty(regexp([url token], '[\s"\\]', 'once'))
        error('rtgp:invalid_argument', 'The URL "%s" or its token contains whitespace, a quote or a backslash', url);
    end
    directory = createPrivateDirectory(tempname);
    cleanup = onCleanup(@() removeDirectory(directory));
    config = {['url = "' url '"'], ['request = ' method], ['header = "Authorization: Bearer ' token '"'], ...
        sprintf('max-time = %d', ceil(timeout_s)), 'noproxy = "*"', 'globoff', 'silent', 'show-error', ...
        'stderr = "-"', 'dump-header = headers', 'output = reply'};
    if isstruct(body)
        writeText(fullfile(directory, 'body'), encodeJson(body));
        config = [config, {'header = "Content-Type: application/json"', 'header = "Expect:"', 'data-binary = @body'}];
    end
    writeText(fullfile(directory, 'config'), sprintf('%s\n', config{:}));
    [exitCode, output] = runCommand(directory, 'curl -q -K config');

    reply = struct('ok', false, 'status', 0, 'code', 'no_reply', 'body', [], 'retryAfter_s', 0);
    if exitCode ~= 0
        networkExitCodes = [6 7 16 18 28 35 52 55 56 92];
        reply.isTransient = any(exitCode == networkExitCodes);
        reply.message = sprintf('%s %s: no reply (curl exited with %d: %s)', method, url, exitCode, strtrim(output));
        return
    end
    headers = readText(fullfile(directory, 'headers'), 'ISO-8859-1');
    reply.status = str2double(findLastHeader(headers, 'HTTP/\S+ (\d+)'));
    reply.retryAfter_s = max(0, str2double(findLastHeader(headers, 'Retry-After: *(\d+)')));
    try
        reply.body = decodeJson(readText(fullfile(directory, 'reply'), 'UTF-8'));
    catch  % a proxy's reply need not be JSON
    end
    reply.ok = reply.status < 300 && isstruct(reply.body);
    reply.isTransient = reply.status >= 500 || any(reply.status == [408 429]);
    reply.code = getField(reply.body, 'code', sprintf('http_%d', reply.status));
    detail = getField(reply.body, 'detail', 'the reply is not from an rtgp server');
    location = findLastHeader(headers, 'Location: *(\S+)');
    if ~isempty(location)  % following a redirect would send the token to another URL
        detail = ['the server has moved to ' location];
    end
    reply.message = sprintf('%s %s: %d %s', method, url, reply.status, detail);
end

function value = findLastHeader(headers, pattern)
    matches = regexpi(headers, ['^' pattern], 'tokens', 'lineanchors');
    value = '';
    if ~isempty(matches)
        value = matches{end}{1};
    end
end

%% Resume state
% The state is in the files VERSION.json, and the highest version that is complete is the current one. On Windows, a
% file cannot be replaced or deleted while a virus scanner or sync tool has it open. So every write creates a new
% file, and no write depends on deleting an older one.

function state = readState(directory, timeout_s)
    state = struct();
    timer = tic;
    versions = listVersions(directory);
    while ~isempty(versions)
        try
            state = decodeJson(readText(getVersionPath(directory, versions(end)), 'UTF-8'));
            return
        catch cause
            if ~strcmp(cause.identifier, 'rtgp:file_access')  % a crash interrupted the write
                versions(end) = [];
            elseif toc(timer) > timeout_s
                rethrow(cause);
            else  % another process has locked the file
                pause(0.1);
                versions = listVersions(directory);
            end
        end
    end
end

function writeState(directory, state)
    olderVersions = listVersions(directory);
    writeText(getVersionPath(directory, max([0, olderVersions]) + 1), encodeJson(state));
    for olderVersion = olderVersions
        deleteFile(getVersionPath(directory, olderVersion));
    end
end

function clearState(directory)
    % Delete all versions. If one is locked, an empty state remains to supersede it.
    writeState(directory, struct());
    if isscalar(listVersions(directory))
        removeDirectory(directory);
    end
end

function versions = listVersions(directory)
    versions = str2double(regexp(listFiles(directory), '^\d+(?=\.json$)', 'match', 'once'));
    versions = sort(reshape(versions(~isnan(versions)), 1, []));
end

function path = getVersionPath(directory, versionNumber)
    path = fullfile(directory, sprintf('%d.json', versionNumber));
end

function digest = computeDigest(text)
    % A 64-bit polynomial hash for file names. MATLAB and Octave have no hash function in common.
    hashes = [0 0];
    for byte = double(unicode2native(text, 'UTF-8'))
        hashes = mod(hashes .* [65599 92821] + byte, [4294967291 4294967279]);
    end
    digest = sprintf('%08x', hashes);
end

%% JSON
% jsondecode renames keys and jsonencode rounds numbers, but a proposal must return to the server unchanged. Here
% an array is a cell array, null is [], and an object is a struct, or a containers.Map if a key is no valid name.

function value = decodeJson(text)
    [~] = jsondecode(text);  % throws if text is incomplete
    value = decodeTokens(regexp(text, '"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[\w.+-]+', 'match'), 1);
end

function [value, nextIndex] = decodeTokens(tokens, index)
    token = tokens{index};
    nextIndex = index + 1;
    if any(token(1) == '"tfn')
        value = jsondecode(token);
    elseif any(token(1) == '[{')
        value = {};
        while ~any(tokens{nextIndex}(1) == ']}')
            [item, nextIndex] = decodeTokens(tokens, nextIndex);
            value{end + 1} = item; %#ok<AGROW>
        end
        nextIndex = nextIndex + 1;
        if token == '{'
            value = createObject(value);
        end
    else
        value = str2double(token);
    end
end

function object = createObject(pairs)
    if all(cellfun(@isvarname, pairs(1:2:end)))
        object = parseFields(pairs);
    else
        object = containers.Map(pairs(1:2:end), pairs(2:2:end), 'UniformValues', false);
    end
end

function text = encodeJson(value)
    if isa(value, 'string') && isscalar(value)
        value = char(value);
    end
    if isa(value, 'containers.Map')
        text = encodeObject(keys(value), values(value));
    elseif isstruct(value) && isscalar(value)
        text = encodeObject(fieldnames(value), struct2cell(value));
    elseif iscell(value)
        text = ['[' strjoin(cellfun(@encodeJson, reshape(value, 1, []), 'UniformOutput', false), ',') ']'];
    elseif ischar(value) || ~(isnumeric(value) || islogical(value) || isstruct(value))
        text = jsonencode(value);
    elseif isempty(value) || (isscalar(value) && ~isfinite(value))
        text = 'null';
    elseif isvector(value) && ~isscalar(value)
        text = encodeJson(num2cell(value));
    elseif ~isscalar(value)
        text = encodeJson(cellfun(@(row) shiftdim(row, 1), num2cell(value, 2:ndims(value)), 'UniformOutput', false));
    elseif isfloat(value) && isreal(value)
        text = sprintf('%.17g', value);
    elseif isinteger(value)
        text = sprintf('%d', value);
    else
        text = jsonencode(value);
    end
end

function text = encodeObject(names, items)
    members = cellfun(@(name, item) [jsonencode(name) ':' encodeJson(item)], ...
        reshape(names, 1, []), reshape(items, 1, []), 'UniformOutput', false);
    text = ['{' strjoin(members, ',') '}'];
end

function fields = parseFields(pairs)
    if isscalar(pairs) && isstruct(pairs{1})
        fields = pairs{1};
        return
    end
    if mod(numel(pairs), 2) || ~all(cellfun(@(name) ischar(name) || isa(name, 'string'), pairs(1:2:end)))
        error('rtgp:invalid_argument', 'Expected a struct or name-value pairs, such as (''choice'', 1)');
    end
    fields = struct();
    for index = 1:2:numel(pairs)
        fields.(char(pairs{index})) = pairs{index + 1};
    end
end

function value = getField(fields, name, value)
    % Return fields.(name), or the default value if there is no such field.
    if isstruct(fields) && isfield(fields, name)
        value = fields.(name);
    end
end

%% Operating system

function [exitCode, output] = runCommand(directory, command)
    % The shell reads directory from the environment, so it needs no escaping. Without the input redirection, MATLAB
    % passes the participant's key presses to the command. Its LD_LIBRARY_PATH can break the system's curl.
    setenv('RTGP_COMMAND_DIRECTORY', directory);
    if ispc
        [exitCode, output] = system(['pushd "%RTGP_COMMAND_DIRECTORY%" && ' command ' < NUL']);
    else
        [exitCode, output] = system(['cd "$RTGP_COMMAND_DIRECTORY" && env -u LD_LIBRARY_PATH ' command ' < /dev/null']);
    end
end

function secret = generateSecret()
    % Not from rand: experiments seed it, and MATLAB starts it in the same state every time.
    command = 'od -An -N16 -tx1 /dev/urandom';
    if ispc
        command = 'powershell -NoProfile -Command "[guid]::NewGuid().ToString(''N'')"';
    end
    [~, output] = runCommand(tempdir, command);
    secret = regexp(output(~isspace(output)), '[0-9a-f]{32}', 'match', 'once');
    if isempty(secret)
        error('rtgp:no_secret', '%s returned no random secret: %s', command, output);
    end
end

function directory = createPrivateDirectory(directory)
    % Return the absolute path, which stays valid after cd.
    [isCreated, message] = mkdir(directory);
    if ~isCreated
        error('rtgp:file_access', 'Cannot create %s: %s', directory, message);
    end
    if isOctave()
        directory = make_absolute_filename(tilde_expand(directory));
    else
        entries = dir(directory);
        directory = entries(1).folder;
    end
    if ~ispc
        runCommand(directory, 'chmod 700 .');
    end
end

function removeDirectory(directory)
    cellfun(@(name) deleteFile(fullfile(directory, name)), setdiff(listFiles(directory), {'.', '..'}));
    [~] = rmdir(directory);
end

function names = listFiles(directory)
    if isOctave()  % its dir and delete would expand brackets in the path
        names = readdir(directory);
    else
        entries = dir(directory);
        names = {entries.name};
    end
end

function deleteFile(path)
    % A locked file remains, without an error.
    if isOctave()
        [~] = unlink(path);
    else
        warningState = warning('off', 'MATLAB:DELETE:Permission');
        try %#ok<TRYNC>
            delete(path);
        end
        warning(warningState);
    end
end

function text = readText(path, encoding)
    file = openFile(path, 'r');
    bytes = fread(file, [1, Inf], '*uint8');
    fclose(file);
    text = native2unicode(bytes, encoding);
end

function writeText(path, text)
    bytes = unicode2native(text, 'UTF-8');
    file = openFile(path, 'w');
    fwrite(file, bytes, 'uint8');
    fclose(file);
    % Octave's fclose does not report a failed flush, so the size on disk is checked.
    file = fopen(path, 'r');
    if file >= 0
        byteCount = numel(fread(file, Inf, '*uint8'));
        fclose(file);
        if byteCount ~= numel(bytes)
            error('rtgp:file_access', 'Only %d of %d bytes were written to %s', byteCount, numel(bytes), path);
        end
    end
end

function file = openFile(path, permission)
    [file, message] = fopen(path, permission);
    if file < 0
        error('rtgp:file_access', 'Cannot open %s: %s', path, message);
    end
end

function result = isOctave()
    result = exist('OCTAVE_VERSION', 'builtin') ~= 0;
end
