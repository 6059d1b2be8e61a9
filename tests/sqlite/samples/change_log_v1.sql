-- A database with the first format of the change log. Every release must go on reading it.
CREATE TABLE items(id INT PRIMARY KEY, value);
INSERT INTO items VALUES (8, 'moved'), (1.5, 'real'), ('pen', 'text');

CREATE TABLE "keyweir:items:id"(seq INTEGER PRIMARY KEY, tag INTEGER, at INTEGER, kind INTEGER, key);
CREATE TRIGGER "keyweir:items:id:insert" AFTER INSERT ON "items" BEGIN
  INSERT INTO "keyweir:items:id"(tag, at, kind, key)
  SELECT random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 0, NEW."id";
END;
CREATE TRIGGER "keyweir:items:id:update" AFTER UPDATE ON "items" BEGIN
  INSERT INTO "keyweir:items:id"(tag, at, kind, key)
  SELECT random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 1, OLD."id"
  WHERE OLD."id" IS NOT NEW."id" COLLATE BINARY;
  INSERT INTO "keyweir:items:id"(tag, at, kind, key)
  SELECT random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 0, NEW."id";
END;
CREATE TRIGGER "keyweir:items:id:delete" AFTER DELETE ON "items" BEGIN
  INSERT INTO "keyweir:items:id"(tag, at, kind, key)
  SELECT random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 1, OLD."id";
END;

INSERT INTO "keyweir:items:id" VALUES
  (1, 101, 1700000000000, 2, NULL),
  (2, -102, 1700000001000, 0, 7),
  (3, 103, 1700000002000, 1, 7),
  (4, 104, 1700000002000, 0, 8),
  (5, 105, 1700000003000, 0, 1.5),
  (6, 106, 1700000004000, 0, 'pen');
