-- A guarded table with its change log and a cursor, as release 1.0 stores them. Never edit it:
-- every later release must still open it.
CREATE TABLE items (id integer PRIMARY KEY, value text);
INSERT INTO items VALUES (1, 'one');

CREATE TABLE keyweir_items_a664873e_changes (
  xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
  id bigint GENERATED ALWAYS AS IDENTITY (CACHE 64),
  deleted boolean NOT NULL,
  key text NOT NULL,
  PRIMARY KEY (xid, id));
CREATE TABLE keyweir_items_a664873e_marks (
  at timestamptz PRIMARY KEY,
  life text NOT NULL,
  prunings bigint NOT NULL,
  seen pg_snapshot NOT NULL);
CREATE TABLE keyweir_items_a664873e_pruned (
  one boolean PRIMARY KEY DEFAULT true CHECK (one),
  times bigint NOT NULL,
  newest xid8 NOT NULL);

INSERT INTO keyweir_items_a664873e_changes (xid, deleted, key)
  VALUES ('900002', false, '1'), ('900005', true, '2');
INSERT INTO keyweir_items_a664873e_marks
  VALUES ('2001-02-03 04:05:06+00', '0123456789abcdef0123456789abcdef', 3, '900001:900001:');
INSERT INTO keyweir_items_a664873e_pruned VALUES (true, 3, '900000');

CREATE FUNCTION keyweir_items_a664873e_record() RETURNS trigger LANGUAGE plpgsql
  SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  DECLARE
    old_key text;
    new_key text;
  BEGIN
    BEGIN
      old_key := OLD."id"::text;
      new_key := NEW."id"::text;
    EXCEPTION
      WHEN datatype_mismatch THEN
        EXECUTE format('SELECT ($1).%1$I::text, ($2).%1$I::text', E'id')
          INTO old_key, new_key USING OLD, NEW;
      WHEN undefined_column THEN
        RETURN NULL;
    END;
    IF old_key IS NOT NULL AND old_key IS DISTINCT FROM new_key THEN
      INSERT INTO "public".keyweir_items_a664873e_changes (key, deleted) VALUES (old_key, true);
    END IF;
    IF new_key IS NOT NULL THEN
      INSERT INTO "public".keyweir_items_a664873e_changes (key, deleted) VALUES (new_key, false);
    END IF;
    RETURN NULL;
  END $$;

CREATE FUNCTION keyweir_items_a664873e_note() RETURNS trigger LANGUAGE plpgsql
  SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  BEGIN
    INSERT INTO "public".keyweir_items_a664873e_pruned AS p (times, newest)
      SELECT 1, max(xid) FROM gone HAVING count(*) > 0
    ON CONFLICT (one) DO UPDATE SET times = p.times + 1, newest = greatest(excluded.newest,
      CASE WHEN p.newest <= pg_snapshot_xmax(pg_current_snapshot()) THEN p.newest END);
    RETURN NULL;
  END $$;

CREATE TRIGGER keyweir_items_a664873e AFTER INSERT OR UPDATE OR DELETE ON items
  FOR EACH ROW EXECUTE FUNCTION keyweir_items_a664873e_record();
ALTER TABLE items ENABLE ALWAYS TRIGGER keyweir_items_a664873e;
CREATE TRIGGER keyweir_items_a664873e AFTER DELETE ON keyweir_items_a664873e_changes
  REFERENCING OLD TABLE AS gone EXECUTE FUNCTION keyweir_items_a664873e_note();
ALTER TABLE keyweir_items_a664873e_changes ENABLE ALWAYS TRIGGER keyweir_items_a664873e;

CREATE TABLE saved_cursor AS SELECT
  'pg1 0123456789abcdef0123456789abcdef 3 900001:900004:900001 900006:900006: 900005 65 925d6cd8'
  AS text;
