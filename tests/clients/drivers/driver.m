% Runs the MATLAB client with the protocol in tests/support/client_drivers.py.
options = jsondecode(input('', 's'));
session = [];
response = [];
while true
    try
        if isempty(session)
            session = RtgpSession(options.link, options.participant, ...
                'retry_timeout_s', options.retry_timeout_s, 'request_timeout_s', options.request_timeout_s, ...
                'secret', options.secret);
        end
        if ~isempty(response)
            session.respond(response);
        end
        trial = struct();
        if isempty(response) || ~options.pauses
            trial = session.nextTrial();
            if trial.done && trial.show_estimate
                trial.estimate = session.getEstimate();
            end
        end
        puts([jsonencode(trial) "\n"]);
    catch cause
        puts([jsonencode(struct('error', cause.message)) "\n"]);
    end
    fflush(stdout);
    response = jsondecode(input('', 's'), 'makeValidName', false);
end
