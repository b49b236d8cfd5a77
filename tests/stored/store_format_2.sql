BEGIN TRANSACTION;
CREATE TABLE toolmint_format (
	version INTEGER NOT NULL
);
INSERT INTO "toolmint_format" VALUES(2);
CREATE TABLE toolmint_ledger (
	id INTEGER NOT NULL, 
	call_id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	thread_id TEXT, 
	tool TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	finished_at DATETIME NOT NULL, 
	outcome TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	cache_hit BOOLEAN NOT NULL, 
	replayed BOOLEAN NOT NULL, 
	approval TEXT, 
	payloads TEXT, 
	principal TEXT, 
	decided_by TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "toolmint_ledger" VALUES(1,'a','r',NULL,'refund','2026-12-30 08:01:50.305974','2026-12-30 08:01:50.324493','ok',1,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "toolmint_ledger" VALUES(2,'b','r',NULL,'refund','2026-12-30 08:01:50.326624','2026-12-30 08:01:50.329571','ok',1,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "toolmint_ledger" VALUES(3,'c','r',NULL,'refund','2026-12-30 08:01:50.331345','2026-12-30 08:01:50.334213','ok',1,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "toolmint_ledger" VALUES(4,'d','r',NULL,'refund','2026-12-30 08:01:50.335902','2026-12-30 08:01:50.338465','ok',1,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "toolmint_ledger" VALUES(5,'e','r',NULL,'refund','2026-12-30 08:01:50.340313','2026-12-30 08:01:50.341769','ok',1,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "toolmint_ledger" VALUES(6,'pay','timed','timed','pay','2026-12-30 08:01:50.360948','2026-12-30 08:01:50.371266','ok',1,0,0,NULL,NULL,'u1',NULL);
INSERT INTO "toolmint_ledger" VALUES(7,'gated','timed','timed','gated','2026-12-30 08:01:50.361716','2026-12-30 08:01:50.375065','pending',0,0,0,'pending',NULL,'u1',NULL);
INSERT INTO "toolmint_ledger" VALUES(8,'81d3f403108141b314e68b835fc66068','asking','asking','pay','2026-12-30 08:01:50.392371','2026-12-30 08:01:50.395974','ok',1,0,0,NULL,NULL,'u1',NULL);
INSERT INTO "toolmint_ledger" VALUES(9,'efc53a65c48d29bac1d88bf7fde72ea5','asking','asking','gated','2026-12-30 08:01:50.399132','2026-12-30 08:01:50.404294','pending',0,0,0,'pending',NULL,'u1',NULL);
INSERT INTO "toolmint_ledger" VALUES(10,'7abdc3ef4ad569ab683a986b105496b4','answered','answered','pay','2026-12-30 08:01:50.417113','2026-12-30 08:01:50.420136','ok',1,0,0,NULL,NULL,'u1',NULL);
INSERT INTO "toolmint_ledger" VALUES(11,'e4932af8be3347e2ad850abfd0e12573','answered','answered','gated','2026-12-30 08:01:50.423183','2026-12-30 08:01:50.428709','pending',0,0,0,'pending',NULL,'u1',NULL);
INSERT INTO "toolmint_ledger" VALUES(12,'7abdc3ef4ad569ab683a986b105496b4','answered','answered','pay','2026-12-30 08:01:50.442504','2026-12-30 08:01:50.443600','ok',0,0,1,NULL,NULL,'u1',NULL);
INSERT INTO "toolmint_ledger" VALUES(13,'e4932af8be3347e2ad850abfd0e12573','answered','answered','gated','2026-12-30 08:01:50.445584','2026-12-30 08:01:50.451355','ok',1,0,0,'approved',NULL,'u1',NULL);
CREATE TABLE toolmint_records (
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	revision TEXT NOT NULL, 
	is_open BOOLEAN NOT NULL, 
	updated_at DATETIME NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (kind, "key")
)
 WITHOUT ROWID

;
INSERT INTO "toolmint_records" VALUES('askers','20171eb5d59edd333fabcb9d3b57a2be','65605d7a76a3d9f412d8d6af066f2124',0,'2026-12-30 08:01:50.363332','{"mark": "u1", "run_id": "timed", "thread_id": "timed"}');
INSERT INTO "toolmint_records" VALUES('askers','2b3fd923f74db3c77bc16627cac88136','0bea5a45c63947ae606eb0b5b08a0da4',0,'2026-12-30 08:01:50.417538','{"mark": "u1", "run_id": "answered", "thread_id": "answered"}');
INSERT INTO "toolmint_records" VALUES('askers','e82d22ac1e1c3a317fe8dfe9b492da34','dd08870e9b88ac9375a385b1fc7e0245',0,'2026-12-30 08:01:50.392917','{"mark": "u1", "run_id": "asking", "thread_id": "asking"}');
INSERT INTO "toolmint_records" VALUES('claims','02d64c0cbe9050bf31ca34d148b46313','0b056acec590e24bb7a3cb98934d66c9',0,'2026-12-30 08:01:50.451917','{"state": "done", "owner": "d6dbef2436152d16bb6c72091a8bc2f3@13567", "expires_at": 1798617720.449802, "claimant": "c88ec9acfd0e54edb34e9a35099d5ef6@13567", "counted": true, "tool": "gated", "call_id": "e4932af8be3347e2ad850abfd0e12573", "run_id": "answered", "thread_id": "answered", "started_at": 1798617710.4463294, "result": ["json", "Paid for None."], "error": null, "principal": "u1", "asked": true, "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','49fdf73a69503ce93c33da6065b81503','dff70310a42e0b71516389f545157388',0,'2026-12-30 08:01:50.420909','{"state": "done", "owner": "565edcac09a47dad7657772951304744@13567", "expires_at": 1798617720.418901, "claimant": "565edcac09a47dad7657772951304744@13567", "counted": false, "tool": "pay", "call_id": "7abdc3ef4ad569ab683a986b105496b4", "run_id": "answered", "thread_id": "answered", "started_at": 1798617710.418903, "result": ["json", "Paid for None."], "error": null, "principal": "u1", "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','4fcff93c4c8174281bbdca34368944bd','233ee69dac85d58e7c1c97cc991da701',0,'2026-12-30 08:01:50.334526','{"state": "done", "owner": "2b1ab7044010f209abfb6bfa8f356a65@13567", "expires_at": 1798617720.3330374, "claimant": "2b1ab7044010f209abfb6bfa8f356a65@13567", "counted": true, "tool": "refund", "call_id": "c", "run_id": "r", "thread_id": null, "started_at": 1798617710.3317876, "result": ["json", "Paid for acme."], "error": null, "once": "8a1f65e60e193045d937ca8ecf0acb1e", "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','58261b79488982085ae715be336bfa84','d2a7a9e7b08995e613cb909ed1588b93',0,'2026-12-30 08:01:50.372461','{"state": "done", "owner": "fa3b36055254fadcd2fbdbdac512dba7@13567", "expires_at": 1798617720.3665035, "claimant": "fa3b36055254fadcd2fbdbdac512dba7@13567", "counted": false, "tool": "pay", "call_id": "pay", "run_id": "timed", "thread_id": "timed", "started_at": 1798617710.3665082, "result": ["json", "Paid for None."], "error": null, "principal": "u1", "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','782766e08e7c67802ca048c17b7b7d70','7264b92636c543932d4d64b559868ecd',0,'2026-12-30 08:01:50.397006','{"state": "done", "owner": "204beb949a1df6b35c8298cec5b34c03@13567", "expires_at": 1798617720.3945987, "claimant": "204beb949a1df6b35c8298cec5b34c03@13567", "counted": false, "tool": "pay", "call_id": "81d3f403108141b314e68b835fc66068", "run_id": "asking", "thread_id": "asking", "started_at": 1798617710.3946023, "result": ["json", "Paid for None."], "error": null, "principal": "u1", "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','82a1aa1e52870462cb0db78956ff58f5','a274e10a2ab33529fea219650d90c100',0,'2026-12-30 08:01:50.342121','{"state": "done", "owner": "65329d82861fa42de3d74318a7bfffa9@13567", "expires_at": 1798617720.3407416, "claimant": "65329d82861fa42de3d74318a7bfffa9@13567", "counted": false, "tool": "refund", "call_id": "e", "run_id": "r", "thread_id": null, "started_at": 1798617710.3407445, "result": ["json", "Paid for None."], "error": null, "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','900b99a4be8d8108ca1ffff8ca875a15','845254ecc3d48e20223daa8c67346294',0,'2026-12-30 08:01:50.338754','{"state": "done", "owner": "b08c9fdb3bc337282c1088c7cf7474b9@13567", "expires_at": 1798617720.3373709, "claimant": "b08c9fdb3bc337282c1088c7cf7474b9@13567", "counted": true, "tool": "refund", "call_id": "d", "run_id": "r", "thread_id": null, "started_at": 1798617710.3362763, "result": ["json", "Paid for None."], "error": null, "once": "340704b9d953c845768a25850a562afe", "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','c81459edc71eb6c47cdb2e7159168436','0072f6cac8876ef81bb0474fedcab903',0,'2026-12-30 08:01:50.324857','{"state": "done", "owner": "e15a5b1ab7a495fc311c132ec4cf0e29@13567", "expires_at": 1798617720.3229806, "claimant": "e15a5b1ab7a495fc311c132ec4cf0e29@13567", "counted": true, "tool": "refund", "call_id": "a", "run_id": "r", "thread_id": null, "started_at": 1798617710.3213196, "result": ["json", "Paid for None."], "error": null, "once": "094034990b20626d1c0be1a4aa006b88", "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','cfb0a71507bd622d39b4bad9dca71413','89ff01e5d0af3371ed57cfbb276bf19a',0,'2026-12-30 08:01:50.403741','{"state": "free", "owner": "74f73eb685a2342a5c937536c2bef6d1@13567", "expires_at": 1798617720.40008, "claimant": "74f73eb685a2342a5c937536c2bef6d1@13567", "counted": false, "tool": "gated", "call_id": "efc53a65c48d29bac1d88bf7fde72ea5", "run_id": "asking", "thread_id": "asking", "started_at": 1798617710.4000819, "error": null, "principal": "u1", "asked": true, "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','d6ba57c66e04d62d0fbc00589a246652','ea25b61a4022e60dba14390c953de72d',0,'2026-12-30 08:01:50.374284','{"state": "free", "owner": "fc304d158063e2b96a382a7d9f28d9c4@13567", "expires_at": 1798617720.366627, "claimant": "fc304d158063e2b96a382a7d9f28d9c4@13567", "counted": false, "tool": "gated", "call_id": "gated", "run_id": "timed", "thread_id": "timed", "started_at": 1798617710.3666296, "error": null, "principal": "u1", "asked": true, "open": false}');
INSERT INTO "toolmint_records" VALUES('claims','e303ebe468912fce7f28d06aa2d58c41','7850b34ab32598785a1998025a2cf2d2',0,'2026-12-30 08:01:50.329867','{"state": "done", "owner": "504c777f6647fdd6988e90fc7df8defa@13567", "expires_at": 1798617720.3282242, "claimant": "504c777f6647fdd6988e90fc7df8defa@13567", "counted": true, "tool": "refund", "call_id": "b", "run_id": "r", "thread_id": null, "started_at": 1798617710.32703, "result": ["json", "Paid for None."], "error": null, "once": "1382ae4fbcc649d1d640bf4513a9c808", "open": false}');
INSERT INTO "toolmint_records" VALUES('once','094034990b20626d1c0be1a4aa006b88','3e112560d83a7060c791daeedec5201c',0,'2026-12-30 08:01:50.325840','{"claim": "c81459edc71eb6c47cdb2e7159168436", "started_at": 1798617710.3213196, "used": true}');
INSERT INTO "toolmint_records" VALUES('once','1382ae4fbcc649d1d640bf4513a9c808','6c703b513a11e76787d8e4d3652d8e6d',0,'2026-12-30 08:01:50.330554','{"claim": "e303ebe468912fce7f28d06aa2d58c41", "started_at": 1798617710.32703, "used": true}');
INSERT INTO "toolmint_records" VALUES('once','340704b9d953c845768a25850a562afe','6680d3b936122287c1bfb5e6831246af',0,'2026-12-30 08:01:50.339597','{"claim": "900b99a4be8d8108ca1ffff8ca875a15", "started_at": 1798617710.3362763, "used": true}');
INSERT INTO "toolmint_records" VALUES('once','8a1f65e60e193045d937ca8ecf0acb1e','61bd8cad7f01d484220dc3d1a8e0d0df',0,'2026-12-30 08:01:50.335214','{"claim": "4fcff93c4c8174281bbdca34368944bd", "started_at": 1798617710.3317876, "used": true}');
INSERT INTO "toolmint_records" VALUES('questions','19056fa84b4fe926f876937790f7482f','9a8f207e736292f1de413c6d5d5b5e31',0,'2026-12-30 08:01:50.370705','{"asked": [[0, "gated", "a17723f987ee39296166f85aed5f06a6"]], "run_id": "timed", "thread_id": "timed"}');
INSERT INTO "toolmint_records" VALUES('questions','4dfdabdc357540b51aa6659ca63aa991','fd9c19c8bd30626dcc0f9175446c1ba2',0,'2026-12-30 08:01:50.426269','{"asked": [[0, "e4932af8be3347e2ad850abfd0e12573", "40ed6c1151c746b4fb17b53f3f6c21c3"]], "run_id": "answered", "thread_id": "answered"}');
INSERT INTO "toolmint_records" VALUES('questions','7db2401aca6df2f3bd38a43182be7369','a6b103756a6c89c4db2ca66abd38fce2',0,'2026-12-30 08:01:50.402053','{"asked": [[0, "efc53a65c48d29bac1d88bf7fde72ea5", "d39a0afa84e52e47b7d6697dfbdfbde1"]], "run_id": "asking", "thread_id": "asking"}');
INSERT INTO "toolmint_records" VALUES('shown','263876464d803050bf03208989066bc2','d2a7a9e7b08995e613cb909ed1588b93',0,'2026-12-30 08:01:50.372461','{"call": "a17723f987ee39296166f85aed5f06a6", "run_id": "timed", "thread_id": "timed"}');
INSERT INTO "toolmint_records" VALUES('shown','cdb54377dee6b3a7d4bcb94a79ad88c3','9ff9dfc6b24b46bbdf144f1d8ba31438',0,'2026-12-30 08:01:50.427236','{"call": "40ed6c1151c746b4fb17b53f3f6c21c3", "run_id": "answered", "thread_id": "answered"}');
INSERT INTO "toolmint_records" VALUES('shown','e482e128da97bd8ef534b4098de53add','6e7d075183a451ff8a8b3a96285a9ad6',0,'2026-12-30 08:01:50.402877','{"call": "d39a0afa84e52e47b7d6697dfbdfbde1", "run_id": "asking", "thread_id": "asking"}');
CREATE INDEX toolmint_records_open ON toolmint_records (kind, is_open);
CREATE INDEX ix_toolmint_ledger_principal ON toolmint_ledger (principal);
CREATE INDEX ix_toolmint_ledger_started_at ON toolmint_ledger (started_at);
CREATE INDEX ix_toolmint_ledger_run_id ON toolmint_ledger (run_id);
CREATE INDEX ix_toolmint_ledger_thread_id ON toolmint_ledger (thread_id);
COMMIT;
