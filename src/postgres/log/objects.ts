// The SQL for all installed objects. It is independent of the app's tables.

export const SCHEMA = 'graphql_larder';

/** The log's format version. It covers the tables and the values that the triggers write. */
export const FORMAT = 1;

/** The version of the installed functions and triggers. Releases with any revision of one format can run together. */
export const REVISION = 2;

/** The functions that a watching instance calls. */
export const READER_FUNCTIONS = ['read_log', 'tables', 'to_watch'];

/** A transaction that changes more key values than this in one table is logged as changing the whole table. */
const MAX_KEYS = 400;

/** The log keeps at least this many transactions, and about one logged transaction in `TRIM_EVERY` trims it. */
export const RETAINED_TRANSACTIONS = 20_000;
const TRIM_INTERVAL = 1024;
const MAX_TRIMMED_ROWS = 50_000;

/** Shorter than the default `deadlock_timeout`, so that our statement is the one aborted in a deadlock. */
const LOCK_TIMEOUT = '500ms';

/** The first keys of two advisory locks: "lard" and "lare" in ASCII. */
const INSTALL_LOCK = 0x6c617264;
const TRIM_LOCK = INSTALL_LOCK + 1;

/** The condition under which a trigger function that runs as `role` writes to the log. */
function createCanLogSql(role: string): string {
  const privileges = ['select', 'insert', 'update'].map(
    (privilege) => `has_table_privilege(${role}, to_regclass('${SCHEMA}.changes'), '${privilege}')`,
  );
  return `(has_schema_privilege(${role}, '${SCHEMA}', 'usage') and ${privileges.join(' and ')})`;
}

const TABLES_SQL = `
create schema if not exists ${SCHEMA};

-- One row. Transactions below "horizon" may have been trimmed from the log.
create table if not exists ${SCHEMA}.state (
  format integer primary key,
  id uuid not null default gen_random_uuid(),
  horizon xid8 not null default '0',
  last_xmin xid8 not null default '0',
  trimmed_by xid8 not null default '0'
);

do $$ begin
  if exists (select from ${SCHEMA}.state where format <> ${FORMAT}) then
    raise 'The log in schema ${SCHEMA} has another format than ${FORMAT}. Upgrade graphql-larder.';
  end if;
end $$;
insert into ${SCHEMA}.state (format) values (${FORMAT}) on conflict do nothing;

-- One row for each table that a transaction changed. Where "keys" is null, any row may have changed.
create table if not exists ${SCHEMA}.changes (
  xid xid8,
  relation text collate "C",
  keys text[],
  primary key (xid, relation)
);`;

const TRIM_FUNCTION_SQL = `
-- Deletes only what had ended by the time of the previous trim, so that a late commit is read before it goes.
create or replace function ${SCHEMA}.trim_log() returns void language plpgsql
set search_path = pg_catalog, pg_temp set lock_timeout = '10ms' set enable_seqscan = off as $$
declare
  xmin_now xid8 := pg_snapshot_xmin(pg_current_snapshot());
  below xid8;
  newest xid8;
begin
  if not pg_try_advisory_xact_lock(${TRIM_LOCK}, 0) then return; end if;
  select least(last_xmin, greatest(xmin_now::text::bigint - ${RETAINED_TRANSACTIONS}, 0)::text::xid8) into below
  from ${SCHEMA}.state where trimmed_by <> pg_current_xact_id();
  if not found then return; end if;
  with trimmed as (
    delete from ${SCHEMA}.changes
    where ctid = any (array(select ctid from ${SCHEMA}.changes where xid < below order by xid limit ${MAX_TRIMMED_ROWS}))
    returning xid
  )
  select (max(xid::text::bigint) + 1)::text::xid8 into newest from trimmed;
  -- A horizon in the future came with a dump of another server.
  update ${SCHEMA}.state set last_xmin = xmin_now, trimmed_by = pg_current_xact_id(),
    horizon = greatest(newest, case when horizon <= xmin_now then horizon else '0' end)
  where format = ${FORMAT};
exception when others then
  -- The next trim will do it. The write that triggered this one must not fail.
  return;
end $$;`;

const READ_FUNCTIONS_SQL = `
-- What a snapshot could not see, given its xmax and the transactions that were open in it.
create or replace function ${SCHEMA}.read_log(since xid8, were_open xid8[], most integer) returns json
language plpgsql stable set search_path = pg_catalog, pg_temp set enable_seqscan = off
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
  snapshot pg_snapshot := pg_current_snapshot();
begin
  return (
    select json_build_object(
      'format', format, 'horizon', horizon, 'snapshot', snapshot, 'standby', pg_is_in_recovery(),
      'started', extract(epoch from pg_postmaster_start_time()),
      'rows', array(
        select json_build_array(xid, relation, keys) from (
          select * from ${SCHEMA}.changes where xid = any (were_open)
          union all
          select * from ${SCHEMA}.changes where xid >= since and xid < pg_snapshot_xmax(snapshot)
          limit most
        ) unseen
      )
    ) from ${SCHEMA}.state
  );
end $$;`;

const INSTALL_FUNCTIONS_SQL = `
-- Each table, why it cannot be watched, the keys that it has, and those that its triggers log.
-- "logged" is null unless all four triggers are in place and always fire.
create or replace function ${SCHEMA}.tables()
returns table (relation oid, schema_name text, table_name text, obstacle text, keys text[], logged text[])
language sql stable set search_path = pg_catalog, pg_temp set jit = off as $$
  select c.oid, n.nspname::text, c.relname::text,
    case
      when c.relkind = 'm' then 'is a materialized view'
      when c.relkind = 'f' then 'is a foreign table'
      when c.relkind = 'p' or c.oid in (select inhrelid from pg_inherits union select inhparent from pg_inherits)
        then 'is part of a partition or inheritance tree'
      when c.relpersistence <> 'p' then 'is unlogged'
      when c.oid in (select srrelid from pg_subscription_rel) then 'is written by logical replication'
      when exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
        then 'belongs to an extension'
      when c.oid in (select tgrelid from pg_trigger join pg_proc p on p.oid = tgfoid
        where pronamespace = '${SCHEMA}'::regnamespace and not ${createCanLogSql('proowner')})
        then 'has triggers whose owner may not write to ${SCHEMA}.changes'
    end,
    array(
      select kind || ':' || attname from pg_attribute a
      cross join lateral (
        select case
          when atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) then 'integer'
          when atttypid = 'uuid'::regtype then 'uuid'
          when atttypid in ('text'::regtype, 'varchar'::regtype) and getdatabaseencoding() = 'UTF8'
            and (select collisdeterministic from pg_collation where oid = attcollation) then 'text'
        end as kind,
        (select min(indnkeyatts) from pg_index where indrelid = c.oid and indisunique and attnum = any (indkey)) as width
      ) k
      where attrelid = c.oid and attnum > 0 and not attisdropped and kind is not null and (width is not null
        or exists (select from pg_constraint where conrelid = c.oid and contype = 'f' and attnum = any (conkey)))
      order by width = 1 desc nulls last, attname
    ),
    (
      select array_remove(string_to_array(convert_from(decode(
        replace(min(encode(tgargs, 'escape')), E'\\\\000', E'\\x01'), 'escape'), getdatabaseencoding()), E'\\x01'), '')
      from pg_trigger t join pg_proc p on p.oid = tgfoid
      where tgrelid = c.oid and tgenabled = 'A' and pronamespace = '${SCHEMA}'::regnamespace
      having count(distinct tgtype) = 4 and count(distinct tgfoid) = 1
    )
  from pg_class c join pg_namespace n on n.oid = relnamespace
  where relkind in ('r', 'p', 'm', 'f') and relpersistence <> 't'
    and nspname not in ('pg_catalog', 'information_schema', '${SCHEMA}')
$$;

-- The tables that a role may read and that lack a trigger or a key. An exception is "table", "schema.table" or "schema.*".
create or replace function ${SCHEMA}.to_watch(exceptions text[])
returns table (relation oid, name text, keys text[], is_watched boolean)
language sql stable set search_path = pg_catalog, pg_temp as $$
  select relation, schema_name || '.' || table_name, keys, logged is not null from ${SCHEMA}.tables()
  where obstacle is null and logged is distinct from keys
    and has_schema_privilege(schema_name, 'usage') and has_any_column_privilege(relation, 'select')
    and not exceptions && array[table_name, schema_name || '.' || table_name, schema_name || '.*']
  order by 2
$$;

-- Returns the name of the trigger function that tables with these keys share. It reads no other column, however wide
-- the row is. If a migration renames or drops a key, it logs the whole table.
create or replace function ${SCHEMA}.create_logger(keys text[], replaces boolean) returns text language plpgsql
set search_path = pg_catalog, pg_temp as $$
declare
  logger text := '${SCHEMA}.log_' || left(encode(sha256(convert_to(keys::text, getdatabaseencoding())), 'hex'), 16);
  items text;
begin
  if to_regproc(logger) is not null and not replaces then return logger; end if;
  -- Text and UUIDs may be tokens, so they are logged as hashes.
  select coalesce(string_agg(format(
    case when key like 'integer:%' then 'concat(%L, r.%I)'
    else '%L || left(encode(sha256(convert_to(concat(r.%I), ''UTF8'')), ''hex''), 16)' end,
    name || '=', name), ', '), 'null::text')
  into items from unnest(keys) key, substr(key, strpos(key, ':') + 1) name;

  execute format('create or replace function %s() returns trigger language plpgsql security definer '
    'set search_path = pg_catalog, pg_temp set jit = off as %L', logger, format($body$
    declare
      found_keys text[] := '{}';
    begin
      begin
        if tg_op in ('INSERT', 'UPDATE') then
          found_keys := array(select unnest(array[%1$s]) from new_rows r limit ${MAX_KEYS + 1});
        end if;
        if tg_op in ('UPDATE', 'DELETE') then
          found_keys := found_keys || array(select unnest(array[%1$s]) from old_rows r limit ${MAX_KEYS + 1});
        end if;
      exception when others then
        found_keys := null;
      end;
      if tg_op <> 'TRUNCATE' and found_keys = '{}' then return null; end if;

      -- If the log is missing or not writable, the write proceeds, and readers detect the same condition and bypass
      -- the cache. The insert is outside this block, where it would use a subtransaction id for every statement.
      begin
        lock table ${SCHEMA}.changes in row exclusive mode;
        if not ${createCanLogSql('current_user')} then return null; end if;
      exception when undefined_table or invalid_schema_name or insufficient_privilege then
        return null;
      end;
      insert into ${SCHEMA}.changes as logged values (pg_current_xact_id(), tg_table_schema || '.' || tg_table_name,
        case when tg_nargs > 0 and cardinality(found_keys) between 1 and ${MAX_KEYS} then found_keys end)
      on conflict (xid, relation) do update
      set keys = case when cardinality(logged.keys) + cardinality(excluded.keys) <= ${MAX_KEYS}
        then logged.keys || excluded.keys end
      where logged.keys is not null;

      if found and hashtext(pg_current_xact_id()::text) %% ${TRIM_INTERVAL} = 0 then
        begin
          perform ${SCHEMA}.trim_log();
        exception when undefined_function or insufficient_privilege then
          return null;
        end;
      end if;
      return null;
    end $body$, items));
  execute format('alter function %s owner to %s', logger,
    (select nspowner::regrole from pg_namespace where nspname = '${SCHEMA}'));
  return logger;
end $$;

-- Replacing a trigger's function upgrades it without a lock on its table.
do $$ begin
  perform ${SCHEMA}.create_logger(logged, true) from (select distinct logged from ${SCHEMA}.tables()) t where logged is not null;
end $$;

create or replace function ${SCHEMA}.watch(relation oid, keys text[]) returns void language plpgsql
set search_path = pg_catalog, pg_temp set lock_timeout = '${LOCK_TIMEOUT}' as $$
declare
  arguments text := (select string_agg(quote_literal(key), ', ') from unnest(keys) key);
  logger text;
  event text;
  transition text;
begin
  perform pg_advisory_xact_lock(${INSTALL_LOCK}, 0);
  logger := ${SCHEMA}.create_logger(keys, false);
  for event, transition in values
    ('insert', 'referencing new table as new_rows'),
    ('update', 'referencing new table as new_rows old table as old_rows'),
    ('delete', 'referencing old table as old_rows'),
    ('truncate', '')
  loop
    execute format('create or replace trigger ${SCHEMA}_%1$s after %1$s on %2$s %3$s '
      'for each statement execute function %4$s(%5$s)', event, relation::regclass, transition, logger, arguments);
    execute format('alter table %s enable always trigger ${SCHEMA}_%s', relation::regclass, event);
  end loop;
end $$;`;

/** It locks the log, which a writer locks after its own table. So it comes last in a script that locks tables. */
const DISCARD_TRIGGERS_SQL = `
-- A data-only restore or a logical subscription copies another database's log, whose keys conflict with this one's.
create or replace function ${SCHEMA}.discard_copied_row() returns trigger language plpgsql security definer
set search_path = pg_catalog, pg_temp as $$
begin
  if tg_table_name = 'state' and not exists (select from ${SCHEMA}.state) then return new; end if;
  return null;
end $$;

do $$
declare
  original_timeout text := current_setting('lock_timeout');
  target regclass;
  event text;
  firing_mode text;
begin
  perform set_config('lock_timeout', '${LOCK_TIMEOUT}', true);
  for target, event, firing_mode in values
    ('${SCHEMA}.state', 'insert', 'always'), ('${SCHEMA}.state', 'update', 'replica'), ('${SCHEMA}.changes', 'insert', 'always')
  loop
    continue when exists (select from pg_trigger
      where tgrelid = target and tgname = 'discard_copied_' || event and tgenabled = upper(left(firing_mode, 1))::"char");
    execute format('create or replace trigger discard_copied_%1$s before %1$s on %2$s for each row '
      'when (pg_trigger_depth() = 0) execute function ${SCHEMA}.discard_copied_row()', event, target);
    execute format('alter table %s enable %s trigger discard_copied_%s', target, firing_mode, event);
  end loop;
  perform set_config('lock_timeout', original_timeout, true);
end $$;

comment on function ${SCHEMA}.read_log is 'revision ${REVISION}';`;

const LOG_OBJECTS_SQL = [
  `select pg_advisory_xact_lock(${INSTALL_LOCK}, 0);`,
  TABLES_SQL,
  TRIM_FUNCTION_SQL,
  READ_FUNCTIONS_SQL,
  INSTALL_FUNCTIONS_SQL,
].join('\n');

/** Creates or upgrades the log, but no trigger on the app's tables. It is idempotent, and safe to run concurrently. */
export const CREATE_LOG_SQL = LOG_OBJECTS_SQL + DISCARD_TRIGGERS_SQL;

/** Returns the complete installation script, for a migration. It grants `roles` read access to the log. */
export function createInstallSql(excludedTables: readonly string[], roles: readonly string[]): string {
  const grants = roles.flatMap((role) =>
    [
      `usage on schema ${SCHEMA}`,
      `select on all tables in schema ${SCHEMA}`,
      `execute on function ${READER_FUNCTIONS.map((name) => `${SCHEMA}.${name}`).join(', ')}`,
    ].map((privilege) => `grant ${privilege} to "${role.replaceAll('"', '""')}";`),
  );
  const list = excludedTables.map((name) => `E'${name.replaceAll(/['\\]/g, '$&$&')}'`).join(', ');
  return [
    `-- Installs graphql-larder's log (format ${FORMAT}) and triggers. Run it again after a migration adds a table or a key.`,
    LOG_OBJECTS_SQL,
    ...grants,
    `\nselect name, ${SCHEMA}.watch(relation, keys) from ${SCHEMA}.to_watch(array[${list}]::text[]);`,
    DISCARD_TRIGGERS_SQL,
  ].join('\n');
}

export const REMOVE_SQL = `-- Removes graphql-larder's triggers and log. Stop the apps that watch this database first.
do $$
declare
  statement text;
begin
  perform set_config('lock_timeout', '${LOCK_TIMEOUT}', true);
  -- The triggers go first: a writer locks its table and then the log, so this must do the same.
  for statement in
    select format('drop trigger %I on %s', tgname, tgrelid::regclass)
    from pg_trigger join pg_proc p on p.oid = tgfoid where pronamespace = to_regnamespace('${SCHEMA}') and proname <> 'discard_copied_row'
  loop
    execute statement;
  end loop;
  drop schema if exists ${SCHEMA} cascade;
end $$;`;
