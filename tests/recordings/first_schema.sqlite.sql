BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE experiments (
	id TEXT NOT NULL, 
	definition JSON NOT NULL, 
	join_token TEXT NOT NULL, 
	closed BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (join_token)
);
INSERT INTO "experiments" VALUES('baec862d8e90894b','{"name": "simulated yes_no", "task": "yes_no", "model": "auto", "parameters": {"x": {"low": 0.0, "high": 1.0, "scale": "linear", "integer": false, "step": null, "levels": null, "values": null}, "y": {"low": 0.0, "high": 1.0, "scale": "linear", "integer": false, "step": null, "levels": null, "values": null}}, "pool": null, "chance": null, "timeout_s": 2.0, "timeout_choice": null, "max_rt_s": null, "deadline_s": 600.0, "population_prior": false, "goal": {"kind": null, "probability": null, "intensity": null, "acquisition": "lookahead"}, "stop": {"max_trials": 30, "max_minutes": null, "precision": null, "min_trials": 30}, "schedule": {"practice": [], "opening": [], "initial_trials": 10, "catch": null, "validation": null}, "participants": {"page_url": null, "allowed_origins": [], "completion_url": null, "show_estimate": false}, "gp": {"link": "logit", "kernel": "matern", "priors": "default", "inference": "ep"}}','3d70408c16e142449c33a5e7ea22813ea0215a88ec7c1131',0,'2027-01-05 18:06:40.788332');
CREATE TABLE populations (
	id TEXT NOT NULL, 
	experiment_id TEXT NOT NULL, 
	prior JSON NOT NULL, 
	members JSON, 
	PRIMARY KEY (id), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
CREATE TABLE researcher_key (
	id INTEGER NOT NULL, 
	digest TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "researcher_key" VALUES(1,'given');
CREATE TABLE sessions (
	id TEXT NOT NULL, 
	experiment_id TEXT NOT NULL, 
	participant TEXT NOT NULL, 
	metadata JSON NOT NULL, 
	token_digest TEXT NOT NULL, 
	seed BIGINT NOT NULL, 
	population_id TEXT, 
	next_index INTEGER NOT NULL, 
	finished_trials INTEGER NOT NULL, 
	counted_trials INTEGER NOT NULL, 
	revision INTEGER NOT NULL, 
	end_reason TEXT, 
	created_at DATETIME NOT NULL, 
	first_proposed_at DATETIME, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id), 
	UNIQUE (token_digest), 
	FOREIGN KEY(population_id) REFERENCES populations (id)
);
INSERT INTO "sessions" VALUES('b42dba2265570821','baec862d8e90894b','simulated','{}','b6e260ed0c0e064bdd7c9d0176c7a5f0ace1e9fb1fca9d5a209a6f72f460804c',1,NULL,15,14,14,1,NULL,'2027-01-05 18:06:40.797765','2027-01-05 18:06:40.816775','2027-01-05 18:06:41.432866');
CREATE TABLE trials (
	session_id TEXT NOT NULL, 
	"index" INTEGER NOT NULL, 
	stimulus JSON NOT NULL, 
	source TEXT NOT NULL, 
	shown JSON, 
	choice TEXT, 
	rt_s DOUBLE, 
	outcome TEXT, 
	flags JSON, 
	onset_s DOUBLE, 
	metadata JSON, 
	excluded BOOLEAN NOT NULL, 
	exclusions JSON, 
	proposed_at DATETIME, 
	answered_at DATETIME, 
	seed BIGINT, 
	trials_seen INTEGER, 
	probability DOUBLE, 
	compute_s DOUBLE, 
	version TEXT, 
	PRIMARY KEY (session_id, "index"), 
	CONSTRAINT only_answers_have_choices CHECK ((coalesce(outcome, '') = 'answered') = (choice IS NOT NULL)), 
	FOREIGN KEY(session_id) REFERENCES sessions (id) ON DELETE CASCADE
);
INSERT INTO "trials" VALUES('b42dba2265570821',0,'{"x": 0.051182162470025674, "y": 0.19504636963259353}','initial',NULL,'0',7.24521124210529721132e-01,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.816775','2027-01-05 18:06:40.829571',1,0,NULL,8.910309999919263646e-03,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',1,'{"x": 0.43318723918681, "y": 0.8611895973645659}','initial',NULL,'0',1.31402165105351786955e+00,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.832770','2027-01-05 18:06:40.835126',1,0,NULL,0.000572583999996823,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',2,'{"x": 0.1448415143332272, "y": 0.6430881987544337}','initial',NULL,'0',0.557517558429718,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.837603','2027-01-05 18:06:40.840484',1,0,NULL,5.62548999937462212983e-04,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',3,'{"x": 0.6014068638776966, "y": 0.31366082005717316}','initial',NULL,'1',9.91425815315541081318e-01,'answered',NULL,NULL,NULL,1,'[{"reason": "simulated blink", "from_index": 13}]','2027-01-05 18:06:40.843023','2027-01-05 18:06:40.845499',1,0,NULL,5.50911000004816742148e-04,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',4,'{"x": 0.33948251543574665, "y": 0.28502775378029}','initial',NULL,'1',4.80354503171163849106e-01,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.847782','2027-01-05 18:06:40.850133',1,0,NULL,5.24050999956671148538e-04,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',5,'{"x": 0.938525479818358, "y": 0.591800191727714}','initial',NULL,'1',6.67014999482181902834e-01,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.852401','2027-01-05 18:06:40.854746',1,0,NULL,5.11462999952527752611e-04,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',6,'{"x": 0.7144125675019846, "y": 0.7914618716245472}','initial',NULL,NULL,NULL,'timeout',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.857151','2027-01-05 18:06:40.859703',1,0,NULL,5.09339000018371734768e-04,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',7,'{"x": 0.23596767659247475, "y": 0.4616546365785398}','initial',NULL,'1',1.03553788116429634769e+00,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.862162','2027-01-05 18:06:40.864843',1,0,NULL,0.000564572000030239,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',8,'{"x": 0.553829858918891, "y": 0.9934395948835915}','initial',NULL,NULL,NULL,'timeout',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.867347','2027-01-05 18:06:40.869870',1,0,NULL,6.01798000047892855945e-04,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',9,'{"x": 0.8679801849247137, "y": 0.05054895111708777}','initial',NULL,'1',0.717248919942636,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:40.872322','2027-01-05 18:06:40.874822',1,0,NULL,5.19865000001118460204e-04,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',10,'{"x": 0.12025359772437666, "y": 0.07630224944034304}','model',NULL,'0',8.30741763339531535947e-01,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:41.195383','2027-01-05 18:06:41.199247',1,10,4.78883576437113156476e-01,3.18145440000080270692e-01,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',11,'{"x": 0.3214570996460809, "y": 0.6311641141154969}','model',NULL,'0',1.02696506480155203e+00,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:41.245393','2027-01-05 18:06:41.248496',1,11,4.39985451576027197795e-01,4.40587030000187951372e-02,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',12,'{"x": 0.24410755644919108, "y": 0.12751737997790397}','model',NULL,'0',1.15515810306012767227e+00,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:41.300841','2027-01-05 18:06:41.305516',1,12,4.97343797481681448857e-01,0.0497720500000014,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',13,'{"x": 0.44293382607427295, "y": 0.5183295800429611}','model',NULL,'1',7.37498900076742236464e-01,'answered',NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:41.377847','2027-01-05 18:06:41.382734',1,12,6.42826872161800455529e-01,6.13766579999719397164e-02,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
INSERT INTO "trials" VALUES('b42dba2265570821',14,'{"x": 0.36168239828396503, "y": 0.027927203830431582}','model',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,'2027-01-05 18:06:41.432612',NULL,1,13,5.41606902824904534732e-01,4.64486729999862291151e-02,'rtgp 0.1.0, torch 2.13.0+cpu, botorch 0.18.1, gpytorch 1.15.2, numpy 2.4.6, scipy 1.17.1, Linux AMD EPYC AVX512_ICL');
CREATE TABLE warm_states (
	session_id TEXT NOT NULL, 
	state TEXT, 
	PRIMARY KEY (session_id), 
	FOREIGN KEY(session_id) REFERENCES sessions (id) ON DELETE CASCADE
);
INSERT INTO "warm_states" VALUES('b42dba2265570821','{"version":1,"horizon":14,"turn":5,"members":{"choice":{"hyperparameters":[-0.5709005014072268,-0.6194838979337329,1.2991213884653172,1.725303700345475,1.3993083925770542,-4.186333808622257],"sites":"nq2ePY0Ksb6dOLc9Pm/OvnnNoD3yd7O+AAAAAAAAAACyGRs+4knxPnJiSD1UeZ4+Bt0lNjkd+DVMcRA+pkD7Pt8uBTZeZIe2288UPZHkhT4Cybg9PfDDvvOkEj4vQu2+CY0YPtyK8L5nlwc+ZUfkPg=="},"chronometric":{"hyperparameters":[-0.5572253939629335,-0.6417442471940252,1.2972353880852465,1.8977092890195952,1.398453272561754,-4.142723967227789,0.060312567662159255,-0.041440755459830864,0.008443618252495285,-0.14691458192794177,0.023871296484716698,-1.161219574970507,-1.2080095696243698,-0.021463593133630856],"sites":"FoWLPRxexr52Xx4+IgfGvrWidz2nSua+AAAAAAAAAABly4c9Fon0PqpPKz2ODrI+rFQPPfSe/7zWPjc+ndEAPyMWLj2RyOG61xwLPWAemT71wqc9lsrPvlyLMT5x+fS+VWRGPvUD9L5Ep749v/rzPg=="},"wiener":{"hyperparameters":[-0.5713524175561734,-0.6007486098962914,1.2188267688416923,1.749313879779346,1.3870539790720329,-4.199633486407691,0.08824788968852286,-0.01309147487665961,0.021524132035292742,0.022080967409490927,-1.0606831287813108,-0.2572830014003345],"sites":"lvoBPqFqEr/wzI4+z3kDv/m1dj1t1g2/AAAAAAAAAAA0L209Iq70PgqLaz2DxdY+EdlvPhuMmrt7oTM+AOsGPzkrrj6LTG89Cp9yPZdz1D4hRQY+rt4Kvx1hHz53zf6+FCs5PqJg9L7Ltro9wUP0Pg=="}},"reserve":[{"x":0.37443385379745525,"y":0.09859116065150968},{"x":0.41209405581653424,"y":0.04193401007134767},{"x":0.2925918629813884,"y":0.0969226969945356}]}');
CREATE INDEX ix_populations_experiment_id ON populations (experiment_id);
CREATE INDEX sessions_by_start ON sessions (experiment_id, created_at);
CREATE INDEX sessions_by_participant ON sessions (experiment_id, participant);
CREATE UNIQUE INDEX one_pending_trial ON trials (session_id) WHERE outcome IS NULL;
COMMIT;
