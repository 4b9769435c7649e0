function compareDiscs(link, participant)
    % Size discrimination in Psychtoolbox: is the larger disc on the left or on the right?
    %
    % Put RtgpSession.m beside this file. With `rtgp serve` running:
    %
    %     rtgp create examples/psychtoolbox/experiment.toml      (in a terminal; prints the link)
    %     compareDiscs('LINK', 'p01')
    %
    % Escape quits. The same call resumes the session.
    GAP_S = 0.5;
    DIAMETER_PX = 150;
    OFFSETS_PX = [-200, 200];

    % Join before the window opens, so that a wrong link is reported at once.
    session = RtgpSession(link, participant);
    rng('shuffle');  % otherwise MATLAB draws the same sides after every start

    KbName('UnifyKeyNames');
    keys = [KbName('LeftArrow'), KbName('RightArrow'), KbName('ESCAPE')];
    [window, windowRect] = Screen('OpenWindow', max(Screen('Screens')), 128);
    cleanup = onCleanup(@() sca);
    [centerX, centerY] = RectCenter(windowRect);

    DrawFormattedText(window, 'Which disc is larger? Use the arrow keys.\n\nPress any key.', 'center', 'center');
    Screen('Flip', window);
    KbStrokeWait;

    gapOnset_s = Screen('Flip', window);
    trial = session.nextTrial();
    while ~trial.done
        targetIndex = randi(2);
        for sideIndex = 1:2
            diameter_px = DIAMETER_PX * (1 + trial.stimulus.difference * (sideIndex == targetIndex));
            rect = CenterRectOnPointd([0, 0, diameter_px, diameter_px], centerX + OFFSETS_PX(sideIndex), centerY);
            Screen('FillOval', window, 0, rect);
        end
        KbReleaseWait;
        onset_s = Screen('Flip', window, gapOnset_s + GAP_S);
        [keyIndex, press_s] = waitForKey(keys, onset_s, trial.timeout_s);
        gapOnset_s = Screen('Flip', window);

        % The request runs during the gap, while the screen is blank.
        if isempty(keyIndex)
            session.respond('outcome', 'timeout', 'onset_s', onset_s);
        elseif keyIndex == 3
            return
        else
            session.respond('choice', keyIndex == targetIndex, 'rt_s', press_s - onset_s, 'onset_s', onset_s, ...
                'metadata', struct('target_index', targetIndex));
        end
        trial = session.nextTrial();
    end

    DrawFormattedText(window, 'That was the last one. Thank you!', 'center', 'center');
    Screen('Flip', window);
    KbStrokeWait;
end

function [keyIndex, press_s] = waitForKey(keys, onset_s, timeout_s)
    % Return the index in keys of the first key pressed, or [] after timeout_s. An empty timeout_s means no limit.
    keyIndex = [];
    press_s = onset_s;
    while isempty(keyIndex) && (isempty(timeout_s) || press_s < onset_s + timeout_s)
        [~, press_s, keyStates] = KbCheck;
        keyIndex = find(keyStates(keys), 1);
    end
end
