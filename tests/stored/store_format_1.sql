-- A store as format version 1 wrote it. Never change this: later versions must read it.
BEGIN TRANSACTION;
CREATE TABLE toolmint_format (
	version INTEGER NOT NULL
);
INSERT INTO "toolmint_format" VALUES(1);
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
	PRIMARY KEY (id)
);
INSERT INTO "toolmint_ledger" VALUES(1,'done','run',NULL,'act','2026-12-25 19:35:01.273624','2026-12-25 19:35:01.287909','ok',1,0,0,NULL,'{"args": {"n": 1}, "result": {"id": "R-1"}, "error": null}');
INSERT INTO "toolmint_ledger" VALUES(2,'message','run',NULL,'act','2026-12-25 19:35:01.289482','2026-12-25 19:35:01.291661','ok',1,0,0,NULL,'{"args": {"n": 1}, "result": {"content": "Hi.", "additional_kwargs": {}, "response_metadata": {}, "type": "tool", "name": null, "id": "lc_bfec5f23-4f7f-4163-8fdd-dd6ac8437506", "tool_call_id": "message", "artifact": null, "status": "success"}, "error": null}');
INSERT INTO "toolmint_ledger" VALUES(3,'error','run',NULL,'act','2026-12-25 19:35:01.292336','2026-12-25 19:35:01.293900','error',1,0,0,NULL,'{"args": {"n": 1}, "result": null, "error": "No."}');
INSERT INTO "toolmint_ledger" VALUES(4,'unknown','run',NULL,'act','2026-12-25 19:35:01.294558','2026-12-25 19:35:01.296229','cancelled',1,0,0,NULL,'{"args": {"n": 1}, "result": null, "error": null}');
INSERT INTO "toolmint_ledger" VALUES(5,'a','run',NULL,'once','2026-12-25 19:35:01.296905','2026-12-25 19:35:01.299984','ok',1,0,0,NULL,NULL);
INSERT INTO "toolmint_ledger" VALUES(6,'a','run',NULL,'read','2026-12-25 19:35:01.300654','2026-12-25 19:35:01.301782','ok',1,0,0,NULL,NULL);
INSERT INTO "toolmint_ledger" VALUES(7,'edited','run',NULL,'gated','2026-12-25 19:35:01.302439','2026-12-25 19:35:01.304730','pending',0,0,0,'pending',NULL);
INSERT INTO "toolmint_ledger" VALUES(8,'waiting','run',NULL,'gated','2026-12-25 19:35:01.305405','2026-12-25 19:35:01.307625','pending',0,0,0,'pending',NULL);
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
INSERT INTO "toolmint_records" VALUES('approvals','43227b8658e8e4ab0063e32c8d22e703','2e4afd6eee7b0cd5c57dd03130894f5e',1,'2026-12-25 19:35:01.306279','{"name": "gated", "description": "", "call_id": "waiting", "run_id": "run", "thread_id": null, "args": {"n": 1}, "requested_at": "2026-12-25T19:35:01.306142+00:00", "decision": null, "used_by": null, "open": true}');
INSERT INTO "toolmint_records" VALUES('approvals','77aa90db49f09c5df3d78fe9282ca2db','6e668ec7ec5450fbdc6bda649616f4a9',1,'2026-12-25 19:35:01.309794','{"name": "gated", "description": "", "call_id": "edited", "run_id": "run", "thread_id": null, "args": {"n": 1}, "requested_at": "2026-12-25T19:35:01.303250+00:00", "decision": {"approved": true, "reason": "", "edited_args": {"n": 2}}, "used_by": null, "open": true}');
INSERT INTO "toolmint_records" VALUES('cache','917403a43e01a58b811999f83f7579ce','60276ff2c59c2ce8264cc306097181c3',0,'2026-12-25 19:35:01.301244','{"result": ["json", "cached"], "stored_at": 1798227301.301134}');
INSERT INTO "toolmint_records" VALUES('claims','44a7bf9b6cff03979c949e86257c0199','6466edb62c4f594a1bab84fe751a59a1',0,'2026-12-25 19:35:01.290599','{"state": "done", "open": false, "owner": "cc112205b0a4fab008956e5d7d737b90", "expires_at": 1798227311.2897325, "claimant": "cc112205b0a4fab008956e5d7d737b90", "counted": false, "tool": "act", "call_id": "message", "run_id": "run", "thread_id": null, "started_at": 1798227301.2897341, "error": null, "result": ["message", {"content": "Hi.", "additional_kwargs": {}, "response_metadata": {}, "type": "tool", "name": null, "id": "lc_bfec5f23-4f7f-4163-8fdd-dd6ac8437506", "tool_call_id": "message", "artifact": null, "status": "success"}]}');
INSERT INTO "toolmint_records" VALUES('claims','6382cbdc929596fa74f3bd731761e240','5b635189ed850baca34ee17d606227d4',0,'2026-12-25 19:35:01.299407','{"state": "done", "open": false, "owner": "cac019644037fe4ce8f212237d4f4cb9", "expires_at": 1798227311.2972207, "claimant": "cac019644037fe4ce8f212237d4f4cb9", "counted": true, "tool": "once", "call_id": "a", "run_id": "run", "thread_id": null, "started_at": 1798227301.2972224, "error": null, "result": ["json", "counted"]}');
INSERT INTO "toolmint_records" VALUES('claims','8c1a314007ccd511cfe4dd0b2c178939','f7ff2f551e7ecead5d5bf65454fe8b40',0,'2026-12-25 19:35:01.293378','{"state": "failed", "open": false, "owner": "a56d71a384401327d039afe995d43139", "expires_at": 1798227311.2925444, "claimant": "a56d71a384401327d039afe995d43139", "counted": false, "tool": "act", "call_id": "error", "run_id": "run", "thread_id": null, "started_at": 1798227301.2925458, "error": ["ToolError", "No."]}');
INSERT INTO "toolmint_records" VALUES('claims','9876c4270457084866e9d28eb39346ae','68218d79a19a41071bd79f1c34a9b5fb',0,'2026-12-25 19:35:01.307083','{"state": "free", "open": false, "owner": "e3001b7f62decb9bfb24200858ef2e10", "expires_at": 1798227311.305582, "claimant": "e3001b7f62decb9bfb24200858ef2e10", "counted": false, "tool": "gated", "call_id": "waiting", "run_id": "run", "thread_id": null, "started_at": 1798227301.3055835, "error": null}');
INSERT INTO "toolmint_records" VALUES('claims','a861a7494ed55cdf2dd41b9b87a56d8f','8754b74786b4d912b06735421766743f',0,'2026-12-25 19:35:01.304149','{"state": "free", "open": false, "owner": "0aa9abed394e33fe71022014cf5bbc48", "expires_at": 1798227311.3026757, "claimant": "0aa9abed394e33fe71022014cf5bbc48", "counted": false, "tool": "gated", "call_id": "edited", "run_id": "run", "thread_id": null, "started_at": 1798227301.3026772, "error": null}');
INSERT INTO "toolmint_records" VALUES('claims','be965d15facab0d003c124ff35c3d0e3','66cde46616960dff0eb1d6be69df7b70',1,'2026-12-25 19:35:01.295651','{"state": "unknown", "open": true, "owner": "9b58b15723bc1b0d7aaf573d8759baad", "expires_at": 1798227311.2947376, "claimant": "9b58b15723bc1b0d7aaf573d8759baad", "counted": false, "tool": "act", "call_id": "unknown", "run_id": "run", "thread_id": null, "started_at": 1798227301.294739, "error": null}');
INSERT INTO "toolmint_records" VALUES('claims','c98781dccf1aafcc60acafd8b1e05cba','2ced0388ee2e14bceac9e84923c5484d',0,'2026-12-25 19:35:01.286699','{"state": "done", "open": false, "owner": "0a40f49eda8334b5f130b984ca993e93", "expires_at": 1798227311.284662, "claimant": "0a40f49eda8334b5f130b984ca993e93", "counted": false, "tool": "act", "call_id": "done", "run_id": "run", "thread_id": null, "started_at": 1798227301.284669, "error": null, "result": ["json", {"id": "R-1"}]}');
INSERT INTO "toolmint_records" VALUES('counts','0a7e2894f07557aec4faa10f21d287c0','a8361aa01a1159c834e1ff6cc3735001',0,'2026-12-25 19:35:01.297921','{"calls": {"once": 1}}');
CREATE INDEX toolmint_records_open ON toolmint_records (kind, is_open);
CREATE INDEX ix_toolmint_ledger_run_id ON toolmint_ledger (run_id);
CREATE INDEX ix_toolmint_ledger_started_at ON toolmint_ledger (started_at);
CREATE INDEX ix_toolmint_ledger_thread_id ON toolmint_ledger (thread_id);
COMMIT;
