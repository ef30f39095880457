// The queries on the system catalogs. `catalog.ts` describes their results.
import { SCHEMA } from './log/objects.ts';

/** Built-in objects have lower OIDs than this. */
const FIRST_USER_OID = 16_384;

/** Catalogs in which any user-defined row may affect a result. */
const VERSIONED_CATALOGS = ['pg_operator', 'pg_cast', 'pg_collation', 'pg_ts_config'];

/**
 * A hash that changes with any migration that could change a result or revoke access to one, and is the same for
 * every role. A row's `xmin` changes on every write, so disabling and re-enabling a trigger changes the hash too.
 */
const FINGERPRINT = `(
  with followed as (
    select c.oid, c.xmin from pg_class c
    where c.oid >= ${FIRST_USER_OID} and relpersistence <> 't' and (relkind in ('v', 'c') or relnamespace = '${SCHEMA}'::regnamespace
      or c.oid in (select tgrelid from pg_trigger where tgname like '${SCHEMA}%'))
  )
  select sum(hashtextextended(item, 0))::text from (
    select concat('r', oid, relname, relnamespace) from pg_class
      where oid >= ${FIRST_USER_OID} and relkind in ('r', 'p', 'v', 'm', 'f') and relpersistence <> 't'
    union all select concat('c', oid, ' ', xmin) from followed
    union all select concat('a', attrelid, ' ', a.xmin) from pg_attribute a join followed f on f.oid = attrelid and attnum > 0
    union all select concat('w', ev_class, ' ', w.xmin) from pg_rewrite w join followed f on f.oid = ev_class
    union all select concat('t', oid, ' ', xmin) from pg_trigger where tgname like '${SCHEMA}%'
    union all select concat('i', inhrelid, ' ', inhparent) from pg_inherits
    union all select concat('s', srrelid) from pg_subscription_rel
    union all select concat('n', oid, ' ', xmin) from pg_namespace where nspname !~ '^pg_'
    union all select concat('p', oid, ' ', xmin) from pg_proc
      where (oid >= ${FIRST_USER_OID} or proacl is not null) and not pg_is_other_temp_schema(pronamespace)
    union all select concat('y', oid, ' ', xmin) from pg_type where oid >= ${FIRST_USER_OID} and typtype in ('d', 'e', 'r')
    union all select concat('k', oid, ' ', xmin) from pg_constraint where contypid >= ${FIRST_USER_OID}
    union all select concat('e', oid, ' ', xmin) from pg_enum
    union all select concat('x', oid, ' ', xmin) from pg_ts_dict
    union all select concat('g', mapcfg, ' ', xmin) from pg_ts_config_map
    union all select concat('m', roleid, ' ', member, ' ', xmin) from pg_auth_members
    union all select concat('u', oid, rolsuper, rolinherit) from pg_roles where rolsuper or not rolinherit
    union all select concat('d', oid, ' ', datdba) from pg_database where datname = current_database()
    ${VERSIONED_CATALOGS.map((name) => `union all select concat('o', oid, ' ', xmin) from ${name} where oid >= ${FIRST_USER_OID}`).join('\n')}
  ) items (item)
)`;

export const FINGERPRINT_SQL = `select to_json(${FINGERPRINT})::text as result`;

/** A copy made from a template or a dump has the same `state.id`, but another OID or another cluster. */
const DATABASE_ID = `(
  select md5(concat_ws(' ', id, d.oid, system_identifier)) from ${SCHEMA}.state, pg_database d, pg_control_system()
  where datname = current_database()
)`;

/**
 * The types whose values may reach a non-immutable user-defined function that a statement does not name: through
 * an implicit cast, a comparison (as in USING or CASE) or a domain's check. Types that contain them are included.
 */
const UNSTABLE_TYPES = `
  select operand from (
    select castsource, casttarget, castfunc from pg_cast
    where oid >= ${FIRST_USER_OID} and (castcontext = 'i' or castcontext = 'a' and casttarget < ${FIRST_USER_OID})
    union all select oprleft, oprright, oprcode from pg_operator
    where oid >= ${FIRST_USER_OID} and oprname in ('=', '<>', '<', '<=', '>', '>=')
    union all select contypid, contypid, coalesce(oprcode, refobjid) from pg_constraint c
    join pg_depend on classid = 'pg_constraint'::regclass and objid = c.oid left join pg_operator o on o.oid = refobjid
    where contypid >= ${FIRST_USER_OID}
  ) calls (a, b, callee) join pg_proc p on p.oid = callee, unnest(array[a, b]) operand
  where provolatile <> 'i' and (operand >= ${FIRST_USER_OID} or greatest(a, b) < ${FIRST_USER_OID})
  union
  select container from unstable_types join (
    select greatest(typelem, typbasetype), oid from pg_type
    union all select atttypid, reltype from pg_attribute join pg_class c on c.oid = attrelid where attnum > 0 and reltype <> 0
  ) containers (element, container) on element = unstable_types.oid`;

/** Each function's OID and name, and its `FunctionOverload`, which is null if every call of it is immutable. */
const OVERLOADS = `
  select p.oid, proname, case when volatility <> 'i' or defaults is not null then jsonb_build_object(
    'volatility', volatility, 'isUserDefined', p.oid >= ${FIRST_USER_OID}, 'defaults', defaults,
    'requiredCount', pronargs - pronargdefaults, 'isVariadic', provariadic <> 0,
    'categories', array(
      select typcategory from unnest(proargtypes) with ordinality a (oid, n) join pg_type using (oid) order by n
    )
  ) end as overload
  from pg_proc p, lateral (
    select case when p.oid >= ${FIRST_USER_OID} then pg_get_expr(proargdefaults, 0) end as defaults,
      greatest(provolatile::text, case when p.oid >= ${FIRST_USER_OID} then greatest(
        -- PostgreSQL marks every aggregate immutable, regardless of its support functions.
        (select max(s.provolatile::text) from pg_aggregate join pg_proc s
          on s.oid in (aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn) where aggfnoid = p.oid),
        (select 's' from unstable_types u where u.oid = prorettype or u.oid = any (proargtypes) limit 1)
      ) end) as volatility
  ) properties`;

export const CATALOG_SQL = `
  with recursive unstable_types (oid) as (${UNSTABLE_TYPES}), overloads as (${OVERLOADS})
  select json_build_object(
    'id', ${DATABASE_ID},
    'fingerprint', ${FINGERPRINT},
    'viewSearchPath', current_schemas(true),
    'relations', (
      select json_agg(json_build_object(
        'schema', nspname, 'name', relname, 'keys', keys, 'logged', logged,
        'definition', case when relkind = 'v' and c.oid >= ${FIRST_USER_OID} then pg_get_viewdef(c.oid) end,
        'uncacheableReason', case
          when relrowsecurity then 'has row-level security'
          when reltype in (table unstable_types) then 'has a column whose type has a non-immutable cast, comparison or check'
          else obstacle
        end
      ))
      from pg_class c join pg_namespace n on n.oid = relnamespace left join ${SCHEMA}.tables() on relation = c.oid
      where relkind in ('r', 'p', 'v', 'm', 'f', 'S') and relpersistence <> 't'
    ),
    'functions', array(
      select json_build_array(proname, array_remove(array_agg(distinct overload), null)) from overloads group by proname
    ),
    'operators', array(
      select json_build_array(oprname, array_agg(distinct overload)) from pg_operator o join overloads f on f.oid = oprcode
      where o.oid >= ${FIRST_USER_OID} and overload is not null group by oprname
    ),
    'unstableCasts', array(
      select typname from pg_type where oid in (
        select casttarget from pg_cast k join pg_proc p on p.oid = castfunc where k.oid >= ${FIRST_USER_OID} and provolatile <> 'i'
        union table unstable_types
      )
    ),
    'columnCategories', array(
      select json_build_array(attname, array_agg(distinct typcategory)) from pg_attribute join pg_type t on t.oid = atttypid
      where attrelid >= ${FIRST_USER_OID} group by attname
    ),
    'typeCategories', array(
      select json_build_array(typname, array_agg(distinct typcategory)) from pg_type
      where typcategory not in ('A', 'C', 'P', 'X') group by typname
    ),
    'coercions', array(
      select distinct concat(s.typcategory, t.typcategory) from pg_cast
      join pg_type s on s.oid = castsource join pg_type t on t.oid = casttarget where castcontext = 'i'
    )
  )::text as result`;
