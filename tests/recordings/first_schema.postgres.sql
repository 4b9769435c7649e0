SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.experiments (
    id text NOT NULL,
    definition json NOT NULL,
    join_token text NOT NULL,
    closed boolean NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE TABLE public.populations (
    id text NOT NULL,
    experiment_id text NOT NULL,
    prior json NOT NULL,
    members json
);
CREATE TABLE public.researcher_key (
    id integer NOT NULL,
    digest text
);
CREATE TABLE public.sessions (
    id text NOT NULL,
    experiment_id text NOT NULL,
    participant text NOT NULL,
    metadata json NOT NULL,
    token_digest text NOT NULL,
    seed bigint NOT NULL,
    population_id text,
    next_index integer NOT NULL,
    finished_trials integer NOT NULL,
    counted_trials integer NOT NULL,
    revision integer NOT NULL,
    end_reason text,
    created_at timestamp with time zone NOT NULL,
    first_proposed_at timestamp with time zone,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.trials (
    session_id text NOT NULL,
    index integer NOT NULL,
    stimulus json NOT NULL,
    source text NOT NULL,
    shown json,
    choice text,
    rt_s double precision,
    outcome text,
    flags json,
    onset_s double precision,
    metadata json,
    excluded boolean NOT NULL,
    exclusions json,
    proposed_at timestamp with time zone,
    answered_at timestamp with time zone,
    seed bigint,
    trials_seen integer,
    probability double precision,
    compute_s double precision,
    version text,
    CONSTRAINT only_answers_have_choices CHECK (((COALESCE(outcome, ''::text) = 'answered'::text) = (choice IS NOT NULL)))
);
CREATE TABLE public.warm_states (
    session_id text NOT NULL,
    state text
);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.experiments VALUES ('3e3501d6128e7bf5', '{"name": "simulated yes_no", "task": "yes_no", "model": "auto", "parameters": {"x": {"low": 0.0, "high": 1.0, "scale": "linear", "integer": false, "step": null, "levels": null, "values": null}, "y": {"low": 0.0, "high": 1.0, "scale": "linear", "integer": false, "step": null, "levels": null, "values": null}}, "pool": null, "chance": null, "timeout_s": 2.0, "timeout_choice": null, "max_rt_s": null, "deadline_s": 600.0, "population_prior": false, "goal": {"kind": null, "probability": null, "intensity": null, "acquisition": "lookahead"}, "stop": {"max_trials": 30, "max_minutes": null, "precision": null, "min_trials": 30}, "schedule": {"practice": [], "opening": [], "initial_trials": 10, "catch": null, "validation": null}, "participants": {"page_url": null, "allowed_origins": [], "completion_url": null, "show_estimate": false}, "gp": {"link": "logit", "kernel": "matern", "priors": "default", "inference": "ep"}}', 'cc73d9bb49f9977fff4cc059ef909685f80b97b6d43b906c', false, '2027-01-05 18:06:44.83131+00');
INSERT INTO public.researcher_key VALUES (1, 'given');
INSERT INTO public.sessions VALUES ('9b800fa161eb57f0', '3e3501d6128e7bf5', 'simulated', '{}', '2f3c6b2b54926c4dfb2a57374107caa67048fd502587f667a85459f30a4089d1', 1, NULL, 15, 14, 14, 1, NULL, '2027-01-05 18:06:44.847376+00', '2027-01-05 18:06:44.877518+00', '2027-01-05 18:06:45.648809+00');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 0, '{"x": 0.051182162470025674, "y": 0.19504636963259353}', 'initial', NULL, '0', 0.7245211242105297, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.877518+00', '2027-01-05 18:06:44.898458+00', 1, 0, NULL, 0.011350839999977325, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 1, '{"x": 0.43318723918681, "y": 0.8611895973645659}', 'initial', NULL, '0', 1.3140216510535179, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.905196+00', '2027-01-05 18:06:44.910313+00', 1, 0, NULL, 0.0014648040000793117, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 2, '{"x": 0.1448415143332272, "y": 0.6430881987544337}', 'initial', NULL, '0', 0.557517558429718, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.915445+00', '2027-01-05 18:06:44.920498+00', 1, 0, NULL, 0.0013039149999940491, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 4, '{"x": 0.33948251543574665, "y": 0.28502775378029}', 'initial', NULL, '1', 0.48035450317116385, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.935381+00', '2027-01-05 18:06:44.940226+00', 1, 0, NULL, 0.0012612809999836827, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 5, '{"x": 0.938525479818358, "y": 0.591800191727714}', 'initial', NULL, '1', 0.6670149994821819, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.945059+00', '2027-01-05 18:06:44.949948+00', 1, 0, NULL, 0.0013332580000451344, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 6, '{"x": 0.7144125675019846, "y": 0.7914618716245472}', 'initial', NULL, NULL, NULL, 'timeout', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.954798+00', '2027-01-05 18:06:44.959568+00', 1, 0, NULL, 0.0012501940000220202, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 7, '{"x": 0.23596767659247475, "y": 0.4616546365785398}', 'initial', NULL, '1', 1.0355378811642963, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.964512+00', '2027-01-05 18:06:44.969285+00', 1, 0, NULL, 0.0012967039999693952, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 8, '{"x": 0.553829858918891, "y": 0.9934395948835915}', 'initial', NULL, NULL, NULL, 'timeout', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.974049+00', '2027-01-05 18:06:44.978817+00', 1, 0, NULL, 0.0012495830000034402, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 9, '{"x": 0.8679801849247137, "y": 0.05054895111708777}', 'initial', NULL, '1', 0.717248919942636, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:44.983716+00', '2027-01-05 18:06:44.989383+00', 1, 0, NULL, 0.0012662190000582996, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 10, '{"x": 0.12025359772437666, "y": 0.07630224944034304}', 'model', NULL, '0', 0.8307417633395315, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:45.319629+00', '2027-01-05 18:06:45.326921+00', 1, 10, 0.47888357643711316, 0.3249731780000502, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 11, '{"x": 0.3214570996460809, "y": 0.6311641141154969}', 'model', NULL, '0', 1.026965064801552, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:45.394863+00', '2027-01-05 18:06:45.40191+00', 1, 11, 0.4399854515760272, 0.05949341300004107, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 12, '{"x": 0.24410755644919108, "y": 0.12751737997790397}', 'model', NULL, '0', 1.1551581030601277, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:45.47763+00', '2027-01-05 18:06:45.484062+00', 1, 12, 0.49734379748168145, 0.07067757499999061, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 3, '{"x": 0.6014068638776966, "y": 0.31366082005717316}', 'initial', NULL, '1', 0.9914258153155411, 'answered', NULL, NULL, NULL, true, '[{"reason": "simulated blink", "from_index": 13}]', '2027-01-05 18:06:44.925526+00', '2027-01-05 18:06:44.930395+00', 1, 0, NULL, 0.001407688999961465, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 13, '{"x": 0.44293382607427295, "y": 0.5183295800429611}', 'model', NULL, '1', 0.7374989000767422, 'answered', NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:45.571954+00', '2027-01-05 18:06:45.578311+00', 1, 12, 0.6428268721618005, 0.07299336899995978, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.trials VALUES ('9b800fa161eb57f0', 14, '{"x": 0.36168239828396503, "y": 0.027927203830431582}', 'model', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, '2027-01-05 18:06:45.647998+00', NULL, 1, 13, 0.5416069028249045, 0.06482619700000214, 'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO public.warm_states VALUES ('9b800fa161eb57f0', '{"version":1,"horizon":14,"turn":5,"members":{"choice":{"hyperparameters":[-0.5709005014072268,-0.6194838979337329,1.2991213884653172,1.725303700345475,1.3993083925770542,-4.186333808622257],"sites":"nq2ePY0Ksb6dOLc9Pm/OvnnNoD3yd7O+AAAAAAAAAACyGRs+4knxPnJiSD1UeZ4+Bt0lNjkd+DVMcRA+pkD7Pt8uBTZeZIe2288UPZHkhT4Cybg9PfDDvvOkEj4vQu2+CY0YPtyK8L5nlwc+ZUfkPg=="},"chronometric":{"hyperparameters":[-0.5572253939629335,-0.6417442471940252,1.2972353880852465,1.8977092890195952,1.398453272561754,-4.142723967227789,0.060312567662159255,-0.041440755459830864,0.008443618252495285,-0.14691458192794177,0.023871296484716698,-1.161219574970507,-1.2080095696243698,-0.021463593133630856],"sites":"FoWLPRxexr52Xx4+IgfGvrWidz2nSua+AAAAAAAAAABly4c9Fon0PqpPKz2ODrI+rFQPPfSe/7zWPjc+ndEAPyMWLj2RyOG61xwLPWAemT71wqc9lsrPvlyLMT5x+fS+VWRGPvUD9L5Ep749v/rzPg=="},"wiener":{"hyperparameters":[-0.5713524175561734,-0.6007486098962914,1.2188267688416923,1.749313879779346,1.3870539790720329,-4.199633486407691,0.08824788968852286,-0.01309147487665961,0.021524132035292742,0.022080967409490927,-1.0606831287813108,-0.2572830014003345],"sites":"lvoBPqFqEr/wzI4+z3kDv/m1dj1t1g2/AAAAAAAAAAA0L209Iq70PgqLaz2DxdY+EdlvPhuMmrt7oTM+AOsGPzkrrj6LTG89Cp9yPZdz1D4hRQY+rt4Kvx1hHz53zf6+FCs5PqJg9L7Ltro9wUP0Pg=="}},"reserve":[{"x":0.37443385379745525,"y":0.09859116065150968},{"x":0.41209405581653424,"y":0.04193401007134767},{"x":0.2925918629813884,"y":0.0969226969945356}]}');
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.experiments
    ADD CONSTRAINT experiments_join_token_key UNIQUE (join_token);
ALTER TABLE ONLY public.experiments
    ADD CONSTRAINT experiments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.populations
    ADD CONSTRAINT populations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.researcher_key
    ADD CONSTRAINT researcher_key_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_token_digest_key UNIQUE (token_digest);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_pkey PRIMARY KEY (session_id, index);
ALTER TABLE ONLY public.warm_states
    ADD CONSTRAINT warm_states_pkey PRIMARY KEY (session_id);
CREATE INDEX ix_populations_experiment_id ON public.populations USING btree (experiment_id);
CREATE UNIQUE INDEX one_pending_trial ON public.trials USING btree (session_id) WHERE (outcome IS NULL);
CREATE INDEX sessions_by_participant ON public.sessions USING btree (experiment_id, participant);
CREATE INDEX sessions_by_start ON public.sessions USING btree (experiment_id, created_at);
ALTER TABLE ONLY public.populations
    ADD CONSTRAINT populations_experiment_id_fkey FOREIGN KEY (experiment_id) REFERENCES public.experiments(id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_experiment_id_fkey FOREIGN KEY (experiment_id) REFERENCES public.experiments(id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_population_id_fkey FOREIGN KEY (population_id) REFERENCES public.populations(id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.warm_states
    ADD CONSTRAINT warm_states_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;
