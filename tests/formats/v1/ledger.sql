BEGIN TRANSACTION;
CREATE TABLE ahp_audit (
	run_id TEXT NOT NULL, 
	seq INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	step INTEGER, 
	kind TEXT NOT NULL, 
	data TEXT NOT NULL, 
	key_id TEXT NOT NULL, 
	mac TEXT NOT NULL, 
	PRIMARY KEY (run_id, seq)
);
INSERT INTO "ahp_audit" VALUES('kitaru',1,1798183632.2,NULL,'created','{"profile": {"name": "on-kitaru", "allowed_tools": ["exec", "memory", "skill"], "policy": {"rules": [{"command": "touch *", "risk": "high"}]}, "python_path": ["/srv/agent"], "model": ["scripted:/srv/agent/model.yaml"], "skill_source": {"path": "/srv/agent/skills"}}, "runtime": "kitaru", "entry": {"kind": "profile"}}','4e637dc2a528','98ba5f71a84445c98dd7de471862d664fbf748e9978dadc2161bd90dff9334c2');
INSERT INTO "ahp_audit" VALUES('kitaru',2,1798183632.207,1,'prompt','{"digest": "e2eb095446b8fca8951de8efc87b51f0adb82b53375d089fa9e15afeeb156bc1"}','4e637dc2a528','e5773325b732abeab3044df21b4e0b4f8989d94b01de28afeb47908666fb2849');
INSERT INTO "ahp_audit" VALUES('kitaru',3,1798183633.859,NULL,'skills','{"version": 1, "snapshot": "00f6460b8602cedb60191c968ab00330565a4327919f7b3dea730d872716f59c6b", "commit": null, "skills": [{"name": "notes", "digest": "2ef13413ec7a4752a0c6891628000075c06e58f10f7ed0f4dc6472856b2e3f1f"}]}','4e637dc2a528','6b85c47c2b053367f1cacf4e50d820952a2ae2b68a5c166824b9a17f6a2de05c');
INSERT INTO "ahp_audit" VALUES('kitaru',4,1798183633.906,NULL,'workspace','{"snapshot": "00e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}','4e637dc2a528','813b87622ec794a2c1ce6597af77703cf103315e6e8fffba2d57cab033a2cedd');
INSERT INTO "ahp_audit" VALUES('kitaru',5,1798183650.889,NULL,'execution','{"id": "5480115b-1e5c-44f9-b893-0d9e7289c831"}','4e637dc2a528','d37ea075eb2cf064bceb4fcfa0ae235c1b4082df3156e913cddc7e7af17b8324');
INSERT INTO "ahp_audit" VALUES('kitaru',6,1798183651.643,2,'model','{"model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0, "digest": "5cf3ad65d32db20af2afe72fd38872a75d0f43e8cac6b168f8085b058a62967f"}','4e637dc2a528','e1e6ac1b332632f27de585c8f90f5badae565385dc469100ea098b863707da46');
INSERT INTO "ahp_audit" VALUES('kitaru',7,1798183652.313,3,'tool_started','{"tool": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}, "repeatable": true}','4e637dc2a528','d068864af6013d4194b86965f8fb7477f26529dce2cd8e563aeb4f234115c7fd');
INSERT INTO "ahp_audit" VALUES('kitaru',8,1798183652.355,3,'tool','{"exit_code": 0, "shell": {"cwd": "/workspace/repo", "env": ""}, "sandbox_start_seconds": 0.16083381400039798, "snapshot": "00304be1823d21069f3ad41db07d899a1a4379cb7741da52601d6de1e3c73a77d8", "risk": "medium", "tool": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}, "digest": "8e3f1f01675d8d197c7461384563916be6a92144ff585e74eaee850d30926ebe"}','4e637dc2a528','12cb0571c4c1bcb7af4fddfd8a4b1cfa8a6cc1edb38b042f093cdd1ad86b1736');
INSERT INTO "ahp_audit" VALUES('kitaru',9,1798183653.07,4,'model','{"model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0, "digest": "623535a833adfd759e0e561916239f8cb2d1e00c94b74617b6955452f1e1b17b"}','4e637dc2a528','96435491f1256dacb5c8e62fced911c496da36a1c8e4bca7c8fdddb774c77778');
INSERT INTO "ahp_audit" VALUES('kitaru',10,1798183653.524,5,'tool_started','{"tool": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}, "repeatable": true}','4e637dc2a528','35f036c8d705518432835d4df0c662ac85a85efb432c505affedf3fc991d1319');
INSERT INTO "ahp_audit" VALUES('kitaru',11,1798183653.543,5,'tool','{"risk": "low", "tool": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}, "digest": "75153401b8dfc38b28c2781da708918d28f1c93d3cbe20cdb668672b5e8efbae"}','4e637dc2a528','d1d1fb2cec3aa5570f29f10d31ea40d46322b7fdbab4d84f49e94e3107dd9bb8');
INSERT INTO "ahp_audit" VALUES('kitaru',12,1798183654.105,6,'model','{"model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0, "digest": "f1d4484793a4ba3ec0bfd255f817eeadb4d9c6bd43eabf465b9a9d198775d70c"}','4e637dc2a528','e5b7750631990a4cf858db145152520516187151b117af2cbda5752688f6e889');
INSERT INTO "ahp_audit" VALUES('kitaru',13,1798183654.78,7,'wait','{"id": "req-7deb2fc97afe639c", "run_id": "kitaru", "step": 7, "tool": "exec", "args": {"command": "touch approved && echo two >> link && cat log /skills/notes/SKILL.md"}, "cwd": "/workspace/repo", "why": "the rule for `touch *` says high", "held": [], "approvers": [], "created_at": 1798183654.7700527, "deadline": null, "on_deadline": "deny", "state": "pending", "text": null, "decided_by": null, "decided_at": null, "channel": null}','4e637dc2a528','540e20c8d4570ab161715517f61e39b6942152f204a2816fbccb150be709ed55');
INSERT INTO "ahp_audit" VALUES('kitaru',14,1798183654.927,NULL,'status','{"status": "waiting", "reason": "request req-7deb2fc97afe639c"}','4e637dc2a528','c107fd966694fb2fb7104ce9a2c74ff2045f71f39d54ead55aa9ba7205b176a9');
INSERT INTO "ahp_audit" VALUES('dbos',1,1798183658.325,NULL,'created','{"profile": {"name": "on-dbos", "allowed_tools": ["exec", "memory", "skill"], "policy": {"rules": [{"command": "touch *", "risk": "high"}]}, "python_path": ["/srv/agent"], "model": ["scripted:/srv/agent/model.yaml"], "skill_source": {"path": "/srv/agent/skills"}}, "runtime": "dbos", "entry": {"kind": "profile"}}','4e637dc2a528','4036fb575ffdb674175e2061ecfc3338db72fb4b089f9f1fb51e24225964b7d2');
INSERT INTO "ahp_audit" VALUES('dbos',2,1798183658.328,1,'prompt','{"digest": "e2eb095446b8fca8951de8efc87b51f0adb82b53375d089fa9e15afeeb156bc1"}','4e637dc2a528','63bfb249cdf059443e449f9dd8eae49b3457f967f5813bd212a2b94368ee4602');
INSERT INTO "ahp_audit" VALUES('dbos',3,1798183660.486,NULL,'skills','{"version": 1, "snapshot": "00f6460b8602cedb60191c968ab00330565a4327919f7b3dea730d872716f59c6b", "commit": null, "skills": [{"name": "notes", "digest": "2ef13413ec7a4752a0c6891628000075c06e58f10f7ed0f4dc6472856b2e3f1f"}]}','4e637dc2a528','c4844ff196fa8e0fe902d929f3f75d1a8fa4f90a8d7368442361e6a4b94760d8');
INSERT INTO "ahp_audit" VALUES('dbos',4,1798183660.592,NULL,'workspace','{"snapshot": "00e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}','4e637dc2a528','589f1a264c772225c95908eee7ae12cac906ad6f8f4490e4df1c61782e18d8c7');
INSERT INTO "ahp_audit" VALUES('dbos',5,1798183662.093,NULL,'execution','{"id": "dbos/aad84463746888c6/8613de0e"}','4e637dc2a528','365b7720899a374c329f9f86e1bd9aa85ede31e62796c2df40308ef82e0be96f');
INSERT INTO "ahp_audit" VALUES('dbos',6,1798183662.144,2,'model','{"model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0, "digest": "f226241d9cbc574fd8d92fcb937abb4449e556ec9ab4b689922dfdb11d85d27c"}','4e637dc2a528','8c80ec653a67f4419ad9977bbbeff226e752b3f865b13971b395486c98b140bc');
INSERT INTO "ahp_audit" VALUES('dbos',7,1798183662.189,3,'tool_started','{"tool": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}, "repeatable": true}','4e637dc2a528','ab1cd2a5064f3e7f3c9eb3a6e771e79e9b18332c5391f8c79c0d781c48a08286');
INSERT INTO "ahp_audit" VALUES('dbos',8,1798183662.232,3,'tool','{"exit_code": 0, "shell": {"cwd": "/workspace/repo", "env": ""}, "sandbox_start_seconds": 0.3266310799999701, "snapshot": "00304be1823d21069f3ad41db07d899a1a4379cb7741da52601d6de1e3c73a77d8", "risk": "medium", "tool": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}, "digest": "f50552972c594e0ae96fed537a32f84adb229036ece64f0aa292406ec14942fa"}','4e637dc2a528','19ad13957aba74f18cdd69d5bdfc7d32c791220a906d6f55e3e16e360ad9ef21');
INSERT INTO "ahp_audit" VALUES('dbos',9,1798183662.262,4,'model','{"model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0, "digest": "dca7b4c0e7f464499e36576233ddbe7a5ee4c78ce2071f05bbf86c86109f28e3"}','4e637dc2a528','57db4c4cec37a41bbe2dfeb2d8a02225e7d66f9b4690eb1e30bd21fc4e6674fa');
INSERT INTO "ahp_audit" VALUES('dbos',10,1798183662.286,5,'tool_started','{"tool": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}, "repeatable": true}','4e637dc2a528','3781eddfec193f82f9e042b883afcd64b3fc5727bd28e61f0e2062d715a2dc16');
INSERT INTO "ahp_audit" VALUES('dbos',11,1798183662.321,5,'tool','{"risk": "low", "tool": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}, "digest": "75153401b8dfc38b28c2781da708918d28f1c93d3cbe20cdb668672b5e8efbae"}','4e637dc2a528','71ac9fcb8f5ffc8b4782b208b280efba3993cfc73ffb0e5c4c80e32719f2bd15');
INSERT INTO "ahp_audit" VALUES('dbos',12,1798183662.337,6,'model','{"model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0, "digest": "250d1f50f1b0ce0f0ba5533fc9c8ab4db1d4778bbe7ef3b96c727f582a61537c"}','4e637dc2a528','3120432951f3558e0c01054e21c722f745e4409ca77c726b24856cb9e28360ec');
INSERT INTO "ahp_audit" VALUES('dbos',13,1798183662.378,7,'wait','{"id": "req-fac82ce37fda3e08", "run_id": "dbos", "step": 7, "tool": "exec", "args": {"command": "touch approved && echo two >> link && cat log /skills/notes/SKILL.md"}, "cwd": "/workspace/repo", "why": "the rule for `touch *` says high", "held": [], "approvers": [], "created_at": 1798183662.3618836, "deadline": null, "on_deadline": "deny", "state": "pending", "text": null, "decided_by": null, "decided_at": null, "channel": null}','4e637dc2a528','b09ef7d9c303e696d269ac3013c32c22b90c0f352c24356fe81a30ede5c3f076');
INSERT INTO "ahp_audit" VALUES('dbos',14,1798183662.413,NULL,'status','{"status": "waiting", "reason": "request req-fac82ce37fda3e08"}','4e637dc2a528','519296e90545bfa4d81759381e90e57bde14e827cccfe084b923204a7f157180');
CREATE TABLE ahp_notes (
	profile TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	value TEXT, 
	written_by TEXT NOT NULL, 
	PRIMARY KEY (profile, "key", version), 
	UNIQUE (written_by)
);
INSERT INTO "ahp_notes" VALUES('on-kitaru','colour',1,'"green"','c3929471ff3ef59c-5');
INSERT INTO "ahp_notes" VALUES('on-dbos','colour',1,'"green"','aad84463746888c6-5');
CREATE TABLE ahp_operators (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	token_hash TEXT, 
	created_at DOUBLE NOT NULL, 
	PRIMARY KEY (name), 
	UNIQUE (token_hash)
);
CREATE TABLE ahp_quotas (
	profile TEXT NOT NULL, 
	next_request_at DOUBLE NOT NULL, 
	day INTEGER NOT NULL, 
	cost DOUBLE NOT NULL, 
	PRIMARY KEY (profile)
);
CREATE TABLE ahp_requests (
	id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	step INTEGER NOT NULL, 
	tool TEXT NOT NULL, 
	args TEXT NOT NULL, 
	cwd TEXT, 
	why TEXT NOT NULL, 
	held TEXT NOT NULL, 
	approvers TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	deadline DOUBLE, 
	on_deadline TEXT NOT NULL, 
	state TEXT NOT NULL, 
	text TEXT, 
	decided_by TEXT, 
	decided_at DOUBLE, 
	channel TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "ahp_requests" VALUES('req-7deb2fc97afe639c','kitaru',7,'exec','{"command": "touch approved && echo two >> link && cat log /skills/notes/SKILL.md"}','"/workspace/repo"','"the rule for `touch *` says high"','[]','[]',1.79818365477005267139e+09,NULL,'deny','pending',NULL,NULL,NULL,NULL);
INSERT INTO "ahp_requests" VALUES('req-fac82ce37fda3e08','dbos',7,'exec','{"command": "touch approved && echo two >> link && cat log /skills/notes/SKILL.md"}','"/workspace/repo"','"the rule for `touch *` says high"','[]','[]',1.79818366236188364026e+09,NULL,'deny','pending',NULL,NULL,NULL,NULL);
CREATE TABLE ahp_runs (
	id TEXT NOT NULL, 
	nonce TEXT NOT NULL, 
	name TEXT NOT NULL, 
	task TEXT NOT NULL, 
	status TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	output TEXT, 
	runtime TEXT NOT NULL, 
	executions TEXT NOT NULL, 
	profile TEXT NOT NULL, 
	overrides TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	origin TEXT, 
	base_snapshot TEXT, 
	skills TEXT, 
	created_at DOUBLE NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	turns INTEGER NOT NULL, 
	tool_calls INTEGER NOT NULL, 
	tokens BIGINT NOT NULL, 
	cost DOUBLE NOT NULL, 
	seconds DOUBLE NOT NULL, 
	lease_token INTEGER NOT NULL, 
	lease_expires DOUBLE NOT NULL, 
	audit_count INTEGER NOT NULL, 
	audit_seal TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "ahp_runs" VALUES('kitaru','c3929471ff3ef59c','on-kitaru','go','waiting','request req-7deb2fc97afe639c',NULL,'kitaru','["5480115b-1e5c-44f9-b893-0d9e7289c831"]','{"name": "on-kitaru", "allowed_tools": ["exec", "memory", "skill"], "policy": {"rules": [{"command": "touch *", "risk": "high"}]}, "python_path": ["/srv/agent"], "model": ["scripted:/srv/agent/model.yaml"], "skill_source": {"path": "/srv/agent/skills"}}','{}','{"kind": "profile"}',NULL,'00e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','{"version": 1, "snapshot": "00f6460b8602cedb60191c968ab00330565a4327919f7b3dea730d872716f59c6b", "commit": null, "skills": [{"name": "notes", "digest": "2ef13413ec7a4752a0c6891628000075c06e58f10f7ed0f4dc6472856b2e3f1f"}]}',1798183632.19122,1798183654.927,3,2,0,0.0,9.47290450003492878749e-02,1,0.0,14,'86c9bad3deac25b04c816b3d135172dfaffe9f65a97f7797b101f5415403a0b7');
INSERT INTO "ahp_runs" VALUES('dbos','aad84463746888c6','on-dbos','go','waiting','request req-fac82ce37fda3e08',NULL,'dbos','["dbos/aad84463746888c6/8613de0e"]','{"name": "on-dbos", "allowed_tools": ["exec", "memory", "skill"], "policy": {"rules": [{"command": "touch *", "risk": "high"}]}, "python_path": ["/srv/agent"], "model": ["scripted:/srv/agent/model.yaml"], "skill_source": {"path": "/srv/agent/skills"}}','{}','{"kind": "profile"}',NULL,'00e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','{"version": 1, "snapshot": "00f6460b8602cedb60191c968ab00330565a4327919f7b3dea730d872716f59c6b", "commit": null, "skills": [{"name": "notes", "digest": "2ef13413ec7a4752a0c6891628000075c06e58f10f7ed0f4dc6472856b2e3f1f"}]}',1.79818365830323529243e+09,1798183662.413,3,2,0,0.0,1.11082375999103533104e-01,1,0.0,14,'f4e43006e4f2fac8d6ba9cc54396f673905eeb88b696c87fa4b8f1b83f009c62');
CREATE TABLE ahp_steps (
	run_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	state TEXT NOT NULL, 
	intent TEXT NOT NULL, 
	outcome TEXT, 
	failed BOOLEAN NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (run_id, number)
);
INSERT INTO "ahp_steps" VALUES('kitaru',1,'prompt','done','{"text": "go"}','{}',0,0.0);
INSERT INTO "ahp_steps" VALUES('kitaru',2,'model','done','{}','{"message": {"parts": [{"tool_name": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}, "tool_call_id": "call-1-0", "part_kind": "tool-call"}], "usage": {"input_tokens": 0, "cache_write_tokens": 0, "cache_read_tokens": 0, "output_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "details": {}}, "model_name": "model.yaml", "timestamp": "2026-12-25T07:27:31.641576Z", "kind": "response", "provider_name": "scripted", "state": "complete"}, "model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0}',0,5.47972000003937864676e-03);
INSERT INTO "ahp_steps" VALUES('kitaru',3,'tool','done','{"tool": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}}','{"result": "exit code: 0\ncwd: /workspace/repo", "exit_code": 0, "shell": {"cwd": "/workspace/repo", "env": ""}, "sandbox_start_seconds": 0.16083381400039798, "snapshot": "00304be1823d21069f3ad41db07d899a1a4379cb7741da52601d6de1e3c73a77d8", "risk": "medium"}',0,5.43005370000173570588e-02);
INSERT INTO "ahp_steps" VALUES('kitaru',4,'model','done','{}','{"message": {"parts": [{"tool_name": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}, "tool_call_id": "call-3-0", "part_kind": "tool-call"}], "usage": {"input_tokens": 0, "cache_write_tokens": 0, "cache_read_tokens": 0, "output_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "details": {}}, "model_name": "model.yaml", "timestamp": "2026-12-25T07:27:33.061748Z", "kind": "response", "provider_name": "scripted", "state": "complete"}, "model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0}',0,1.34987299998101661913e-02);
INSERT INTO "ahp_steps" VALUES('kitaru',5,'tool','done','{"tool": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}}','{"result": "Saved. version: 1", "risk": "low"}',0,1.99007360006362432613e-02);
INSERT INTO "ahp_steps" VALUES('kitaru',6,'model','done','{}','{"message": {"parts": [{"tool_name": "exec", "args": {"command": "touch approved && echo two >> link && cat log /skills/notes/SKILL.md"}, "tool_call_id": "call-5-0", "part_kind": "tool-call"}], "usage": {"input_tokens": 0, "cache_write_tokens": 0, "cache_read_tokens": 0, "output_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "details": {}}, "model_name": "model.yaml", "timestamp": "2026-12-25T07:27:34.103428Z", "kind": "response", "provider_name": "scripted", "state": "complete"}, "model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0}',0,1.5493219998461427167e-03);
INSERT INTO "ahp_steps" VALUES('dbos',1,'prompt','done','{"text": "go"}','{}',0,0.0);
INSERT INTO "ahp_steps" VALUES('dbos',2,'model','done','{}','{"message": {"parts": [{"tool_name": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}, "tool_call_id": "call-1-0", "part_kind": "tool-call"}], "usage": {"input_tokens": 0, "cache_write_tokens": 0, "cache_read_tokens": 0, "output_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "details": {}}, "model_name": "model.yaml", "timestamp": "2026-12-25T07:27:42.142061Z", "kind": "response", "provider_name": "scripted", "state": "complete"}, "model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0}',0,3.92311700034042587503e-03);
INSERT INTO "ahp_steps" VALUES('dbos',3,'tool','done','{"tool": "exec", "args": {"command": "mkdir -p repo/empty && cd repo && echo one >> log && chmod 750 log && ln -s log link"}}','{"result": "exit code: 0\ncwd: /workspace/repo", "exit_code": 0, "shell": {"cwd": "/workspace/repo", "env": ""}, "sandbox_start_seconds": 0.3266310799999701, "snapshot": "00304be1823d21069f3ad41db07d899a1a4379cb7741da52601d6de1e3c73a77d8", "risk": "medium"}',0,5.62850380001691519282e-02);
INSERT INTO "ahp_steps" VALUES('dbos',4,'model','done','{}','{"message": {"parts": [{"tool_name": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}, "tool_call_id": "call-3-0", "part_kind": "tool-call"}], "usage": {"input_tokens": 0, "cache_write_tokens": 0, "cache_read_tokens": 0, "output_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "details": {}}, "model_name": "model.yaml", "timestamp": "2026-12-25T07:27:42.256662Z", "kind": "response", "provider_name": "scripted", "state": "complete"}, "model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0}',0,1.00833689994033193215e-02);
INSERT INTO "ahp_steps" VALUES('dbos',5,'tool','done','{"tool": "memory", "args": {"action": "write", "key": "colour", "value": "green", "version": 0}}','{"result": "Saved. version: 1", "risk": "low"}',0,3.93850489999749697744e-02);
INSERT INTO "ahp_steps" VALUES('dbos',6,'model','done','{}','{"message": {"parts": [{"tool_name": "exec", "args": {"command": "touch approved && echo two >> link && cat log /skills/notes/SKILL.md"}, "tool_call_id": "call-5-0", "part_kind": "tool-call"}], "usage": {"input_tokens": 0, "cache_write_tokens": 0, "cache_read_tokens": 0, "output_tokens": 0, "input_audio_tokens": 0, "cache_audio_read_tokens": 0, "output_audio_tokens": 0, "details": {}}, "model_name": "model.yaml", "timestamp": "2026-12-25T07:27:42.336078Z", "kind": "response", "provider_name": "scripted", "state": "complete"}, "model": "scripted:model.yaml", "input_tokens": 0, "output_tokens": 0, "cost": 0}',0,1.40580299921566620469e-03);
CREATE TABLE ahp_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "ahp_version" VALUES('0001');
CREATE INDEX ix_ahp_runs_created_at ON ahp_runs (created_at);
CREATE INDEX ix_ahp_runs_status_created_at ON ahp_runs (status, created_at);
CREATE INDEX ix_ahp_audit_kind ON ahp_audit (kind);
CREATE INDEX ix_ahp_requests_state ON ahp_requests (state);
CREATE INDEX ix_ahp_requests_run_id ON ahp_requests (run_id);
COMMIT;
