-- What release 1.0 runs to install or repair the feed of public.items(id). Never edit it.
DO $keyweir$
DECLARE
  guarded regclass := format('%I.%I', E'public', E'items');
  first_time boolean;
  trouble text;
  item text;
BEGIN
  PERFORM pg_advisory_xact_lock(7743658087078463294);
  first_time := to_regclass(format('%I.keyweir_items_a664873e_changes', E'public')) IS NULL;
  FOR repaired IN 0..1 LOOP
  trouble := (SELECT CASE
    WHEN count(*) FILTER (WHERE role = 'table') = 0 THEN 'there is no such table'
    WHEN bool_or(relkind NOT IN ('r', 'p'))
      THEN 'it is, or includes, a view or a foreign table'
    WHEN bool_or(role = 'table' AND (attnum IS NULL OR attgenerated = 'v'))
      THEN 'it has no such stored key column'
    WHEN count(DISTINCT role) < 4 THEN 'its change log is not installed'
    WHEN bool_or(role IN ('table', 'keyweir_items_a664873e_changes') AND (tgenabled = 'A' AND prosecdef
        AND tgtype = CASE role WHEN 'table' THEN 29 ELSE 8 END
        AND tgqual IS NULL AND tgattr::text = ''
        AND regexp_replace(prosrc, '[[:space:]]', '', 'g') = regexp_replace(
          CASE role WHEN 'table' THEN $keyweir_body$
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
  END $keyweir_body$ ELSE $keyweir_body$
  BEGIN
    INSERT INTO "public".keyweir_items_a664873e_pruned AS p (times, newest)
      SELECT 1, max(xid) FROM gone HAVING count(*) > 0
    ON CONFLICT (one) DO UPDATE SET times = p.times + 1, newest = greatest(excluded.newest,
      CASE WHEN p.newest <= pg_snapshot_xmax(pg_current_snapshot()) THEN p.newest END);
    RETURN NULL;
  END $keyweir_body$ END, '[[:space:]]', '', 'g')
      ) IS NOT TRUE) THEN 'its triggers are missing, disabled or altered'
    END FROM (WITH RECURSIVE tree(id, role, link) AS (
      SELECT c.oid, coalesce(nullif(relname, E'items'), 'table'), NULL::xid
      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
      WHERE nspname = E'public' AND relname IN
        (E'items', 'keyweir_items_a664873e_changes', 'keyweir_items_a664873e_marks', 'keyweir_items_a664873e_pruned')
      UNION ALL
      SELECT inhrelid, role, i.xmin FROM tree JOIN pg_inherits i ON inhparent = id)
    SELECT id, role, relkind, relispartition AND link IS NOT NULL AS cloned, attnum,
      attgenerated, tgenabled, tgtype, tgqual, tgattr, prosrc, prosecdef,
      concat_ws(':', id, relfilenode, link, y.xmin, a.xmin, t.oid, t.xmin, p.xmin) AS version
    FROM tree JOIN pg_class c ON c.oid = id LEFT JOIN pg_type y ON y.oid = reltype
    LEFT JOIN pg_attribute a ON attrelid = id AND attname = E'id' AND attnum > 0
    LEFT JOIN pg_trigger t ON tgrelid = id AND tgname = 'keyweir_items_a664873e'
    LEFT JOIN pg_proc p ON p.oid = tgfoid) members);
  EXIT WHEN trouble IS NULL;
  IF repaired = 1 OR trouble NOT LIKE 'its %' THEN
    RAISE 'keyweir cannot record changes of %: %', guarded, trouble;
  END IF;
  LOCK TABLE "public"."items" IN SHARE ROW EXCLUSIVE MODE;
  CREATE TABLE IF NOT EXISTS "public".keyweir_items_a664873e_changes (
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    id bigint GENERATED ALWAYS AS IDENTITY (CACHE 64),
    deleted boolean NOT NULL,
    key text NOT NULL,
    PRIMARY KEY (xid, id));
  CREATE TABLE IF NOT EXISTS "public".keyweir_items_a664873e_marks (
    at timestamptz PRIMARY KEY,
    life text NOT NULL,
    prunings bigint NOT NULL,
    seen pg_snapshot NOT NULL);
  CREATE TABLE IF NOT EXISTS "public".keyweir_items_a664873e_pruned (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    times bigint NOT NULL,
    newest xid8 NOT NULL);
  CREATE OR REPLACE FUNCTION "public".keyweir_items_a664873e_record() RETURNS trigger LANGUAGE plpgsql
    SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $keyweir_body$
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
  END $keyweir_body$;
  CREATE OR REPLACE FUNCTION "public".keyweir_items_a664873e_note() RETURNS trigger LANGUAGE plpgsql
    SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $keyweir_body$
  BEGIN
    INSERT INTO "public".keyweir_items_a664873e_pruned AS p (times, newest)
      SELECT 1, max(xid) FROM gone HAVING count(*) > 0
    ON CONFLICT (one) DO UPDATE SET times = p.times + 1, newest = greatest(excluded.newest,
      CASE WHEN p.newest <= pg_snapshot_xmax(pg_current_snapshot()) THEN p.newest END);
    RETURN NULL;
  END $keyweir_body$;
  IF (SELECT atttypid <> ALL ('{int2,int4,int8,text,varchar,uuid}'::regtype[])
      FROM pg_attribute WHERE attrelid = guarded AND attname = E'id') THEN
    ALTER FUNCTION "public".keyweir_items_a664873e_record()
      SET DateStyle = ISO
      SET IntervalStyle = postgres
      SET TimeZone = UTC
      SET extra_float_digits = 1
      SET bytea_output = hex
      ;
  END IF;
  REVOKE ALL ON FUNCTION "public".keyweir_items_a664873e_record, "public".keyweir_items_a664873e_note FROM PUBLIC;
  FOREACH item IN ARRAY ARRAY['TABLE %I.keyweir_items_a664873e_changes', 'TABLE %I.keyweir_items_a664873e_marks',
    'TABLE %I.keyweir_items_a664873e_pruned', 'FUNCTION %I.keyweir_items_a664873e_record', 'FUNCTION %I.keyweir_items_a664873e_note']
  LOOP
    EXECUTE format('ALTER ' || item || ' OWNER TO %s', E'public',
      (SELECT relowner::regrole FROM pg_class WHERE oid = guarded));
  END LOOP;
  FOR item IN SELECT id::regclass FROM (WITH RECURSIVE tree(id, role, link) AS (
      SELECT c.oid, coalesce(nullif(relname, E'items'), 'table'), NULL::xid
      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
      WHERE nspname = E'public' AND relname IN
        (E'items', 'keyweir_items_a664873e_changes', 'keyweir_items_a664873e_marks', 'keyweir_items_a664873e_pruned')
      UNION ALL
      SELECT inhrelid, role, i.xmin FROM tree JOIN pg_inherits i ON inhparent = id)
    SELECT id, role, relkind, relispartition AND link IS NOT NULL AS cloned, attnum,
      attgenerated, tgenabled, tgtype, tgqual, tgattr, prosrc, prosecdef,
      concat_ws(':', id, relfilenode, link, y.xmin, a.xmin, t.oid, t.xmin, p.xmin) AS version
    FROM tree JOIN pg_class c ON c.oid = id LEFT JOIN pg_type y ON y.oid = reltype
    LEFT JOIN pg_attribute a ON attrelid = id AND attname = E'id' AND attnum > 0
    LEFT JOIN pg_trigger t ON tgrelid = id AND tgname = 'keyweir_items_a664873e'
    LEFT JOIN pg_proc p ON p.oid = tgfoid) members
    WHERE role = 'table' AND NOT cloned
  LOOP
    EXECUTE format('CREATE OR REPLACE TRIGGER keyweir_items_a664873e AFTER INSERT OR UPDATE OR DELETE ON %s '
      'FOR EACH ROW EXECUTE FUNCTION %I.keyweir_items_a664873e_record()', item, E'public');
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER keyweir_items_a664873e', item);
  END LOOP;
  CREATE OR REPLACE TRIGGER keyweir_items_a664873e AFTER DELETE ON "public".keyweir_items_a664873e_changes
    REFERENCING OLD TABLE AS gone EXECUTE FUNCTION "public".keyweir_items_a664873e_note();
  ALTER TABLE "public".keyweir_items_a664873e_changes ENABLE ALWAYS TRIGGER keyweir_items_a664873e;
  END LOOP;
  IF first_time THEN
    DELETE FROM "public".keyweir_items_a664873e_marks;
    DELETE FROM "public".keyweir_items_a664873e_pruned;
    INSERT INTO "public".keyweir_items_a664873e_marks VALUES ('-infinity', left(encode(sha256(convert_to((SELECT concat_ws(' ', oid, extract(epoch FROM pg_postmaster_start_time()),
      extract(epoch FROM stats_reset))
    FROM pg_database, pg_stat_archiver WHERE datname = current_database()) || (SELECT coalesce(string_agg(version, ' ' ORDER BY id), '') FROM (WITH RECURSIVE tree(id, role, link) AS (
      SELECT c.oid, coalesce(nullif(relname, E'items'), 'table'), NULL::xid
      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
      WHERE nspname = E'public' AND relname IN
        (E'items', 'keyweir_items_a664873e_changes', 'keyweir_items_a664873e_marks', 'keyweir_items_a664873e_pruned')
      UNION ALL
      SELECT inhrelid, role, i.xmin FROM tree JOIN pg_inherits i ON inhparent = id)
    SELECT id, role, relkind, relispartition AND link IS NOT NULL AS cloned, attnum,
      attgenerated, tgenabled, tgtype, tgqual, tgattr, prosrc, prosecdef,
      concat_ws(':', id, relfilenode, link, y.xmin, a.xmin, t.oid, t.xmin, p.xmin) AS version
    FROM tree JOIN pg_class c ON c.oid = id LEFT JOIN pg_type y ON y.oid = reltype
    LEFT JOIN pg_attribute a ON attrelid = id AND attname = E'id' AND attnum > 0
    LEFT JOIN pg_trigger t ON tgrelid = id AND tgname = 'keyweir_items_a664873e'
    LEFT JOIN pg_proc p ON p.oid = tgfoid) members), 'UTF8')), 'hex'), 32),
      0, '3:3:');
  END IF;
END $keyweir$;
