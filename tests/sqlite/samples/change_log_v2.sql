-- A database with what release 1.1 added to the change log. Every release must go on reading it.
CREATE TABLE items(shop INT, id TEXT, value);
CREATE TABLE shops(id INTEGER PRIMARY KEY);
CREATE TABLE "keyweir:items:shop,id"(seq INTEGER PRIMARY KEY, tag INTEGER, at INTEGER, kind INTEGER, key);
CREATE TRIGGER "keyweir:items:shop,id:insert" AFTER INSERT ON "items" BEGIN
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'more', NEW."shop");
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 0, NEW."id");
END;
CREATE TRIGGER "keyweir:items:shop,id:update" AFTER UPDATE ON "items" BEGIN
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  SELECT random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'more', OLD."shop"
  WHERE OLD."shop" IS NOT NEW."shop" COLLATE BINARY OR OLD."id" IS NOT NEW."id" COLLATE BINARY;
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  SELECT random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 1, OLD."id"
  WHERE OLD."shop" IS NOT NEW."shop" COLLATE BINARY OR OLD."id" IS NOT NEW."id" COLLATE BINARY;
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'more', NEW."shop");
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 0, NEW."id");
END;
CREATE TRIGGER "keyweir:items:shop,id:delete" AFTER DELETE ON "items" BEGIN
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'more', OLD."shop");
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 1, OLD."id");
END;
CREATE TRIGGER "keyweir:items:shop,id:from shops(id):insert" AFTER INSERT ON "shops" BEGIN
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'from shops(id)', NEW."id");
END;
CREATE TRIGGER "keyweir:items:shop,id:from shops(id):update" AFTER UPDATE ON "shops" BEGIN
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  SELECT random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'from shops(id)', OLD."id"
  WHERE OLD."id" IS NOT NEW."id" COLLATE BINARY;
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'from shops(id)', NEW."id");
END;
CREATE TRIGGER "keyweir:items:shop,id:from shops(id):delete" AFTER DELETE ON "shops" BEGIN
  INSERT INTO "keyweir:items:shop,id"(tag, at, kind, key)
  VALUES (random(), CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), 'from shops(id)', OLD."id");
END;
CREATE TRIGGER "keyweir-upkeep:items:shop,id" AFTER INSERT ON "keyweir:items:shop,id"
WHEN NEW.seq % 16 = 0 OR NEW.at IS NULL BEGIN
  UPDATE "keyweir:items:shop,id" SET tag = random(), at = CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER), kind = ifnull(kind, 0)
  WHERE seq = NEW.seq AND at IS NULL;
  DELETE FROM "keyweir:items:shop,id" WHERE seq < (
    SELECT seq - 1 FROM "keyweir:items:shop,id"
    WHERE at >= CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER) - 3600000
      OR seq > (SELECT min(seq) FROM "keyweir:items:shop,id") + 1024
    ORDER BY seq LIMIT 1);
END;
CREATE TABLE "keyweir-anchor:items:shop,id"(token INTEGER);

INSERT INTO "keyweir-anchor:items:shop,id" VALUES (42);
INSERT INTO items VALUES (7, 'pen', 'blue');
DELETE FROM "keyweir:items:shop,id";
INSERT INTO "keyweir:items:shop,id" VALUES
  (1, 101, 1700000000000, 2, NULL),
  (2, 102, 1700000001000, 'more', 7),
  (3, 103, 1700000001000, 0, 'pen'),
  (4, 104, 1700000002000, 'more', 7),
  (5, 105, 1700000002000, 1, 'ink'),
  (6, 106, 1700000003000, 'from shops(id)', 7),
  (7, 107, 1700000004000, 0, '1:83:cap');
