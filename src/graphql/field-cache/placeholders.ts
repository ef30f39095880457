import { getNullableType, isListType, isNonNullType } from 'graphql';
import type { GraphQLError, GraphQLObjectType, GraphQLOutputType, GraphQLSchema } from 'graphql';
import { isObject, type Fields } from '../../utils/objects.ts';
import { andThen, awaitAll, markRejectionsHandled, type MaybePromise } from '../../utils/promises.ts';
import { JsonWithErrors, type Executor, type FieldBatch, type JsonFragment } from '../executor/executor.ts';
import type { ResponsePath } from '../executor/explain.ts';
import type { FieldPlan } from '../executor/operation-plan.ts';
import type { Path } from '../schema/cache-control.ts';

/** The JSON of a rendered field, with placeholders for the live fields inside it. */
export interface Template {
  /** The JSON around the placeholders: one more chunk than there are placeholders. */
  readonly chunks: readonly string[];
  readonly liveFields: readonly LiveField[];
}

/** A field that runs for each request, and its placeholders. */
export interface LiveField {
  /** The parent type of each field on the way to it from the rendered field. */
  readonly parentTypes: readonly string[];
  readonly reason: string;
  readonly placeholders: Placeholder[];
}

export interface Placeholder {
  /** The index of the chunk that it follows. */
  readonly chunkIndex: number;
  /** Relative to the rendered field. */
  readonly path: ResponsePath;
  /** An index into the parents that are stored with the template. */
  readonly parentIndex: number;
}

/** A template, with this request's own copy of its placeholders' parents. */
export interface Rendering {
  /** Undefined if the field failed in a non-null position. */
  readonly template: Template | undefined;
  readonly parents: readonly unknown[];
  readonly errors: readonly GraphQLError[];
}

/** JSON escapes this character, so in a render's output it can only delimit a placeholder. */
const DELIMITER = '\0';

/** Collects the placeholders of one render. */
export class TemplateBuilder {
  readonly #placeholders: { batch: FieldBatch; index: number; reason: string }[] = [];

  /** Returns the text that marks the position of each placeholder. */
  addPlaceholders(batch: FieldBatch, reason: string): string[] {
    if (!batch.fieldPlan.resolver) markRejectionsHandled(batch.parents);
    return batch.parents.map(
      (_, index) => DELIMITER + (this.#placeholders.push({ batch, index, reason }) - 1) + DELIMITER,
    );
  }

  /** Splits a field's output at its placeholders. They are numbered in text order, so equal data gives equal entries. */
  build(fragment: JsonFragment, rootPlan: FieldPlan, rootPath: Path): Rendering {
    const { json, errors } = typeof fragment === 'string' ? { json: fragment, errors: [] } : fragment;
    if (json === undefined) return { template: undefined, parents: [], errors };
    if (this.#placeholders.length === 0)
      return { template: { chunks: [json], liveFields: [] }, parents: [], errors };
    const pieces = json.split(DELIMITER);
    const liveFields = new Map<FieldPlan, LiveField>();
    const parentIndexes = new Map<unknown, number>();
    for (let i = 1; i < pieces.length; i += 2) {
      const { batch, index, reason } = this.#placeholders[Number(pieces[i])]!;
      const { placeholders } = liveFields.getOrInsertComputed(batch.fieldPlan, (fieldPlan) => ({
        parentTypes: getDescent(rootPlan, fieldPlan).map(({ parentType }) => parentType.name),
        reason,
        placeholders: [],
      }));
      placeholders.push({
        chunkIndex: (i - 1) / 2,
        path: getRelativePath(rootPath, batch.paths[index]!),
        parentIndex: parentIndexes.getOrInsert(batch.parents[index], parentIndexes.size),
      });
    }
    const chunks = pieces.filter((_, i) => i % 2 === 0);
    const template = { chunks, liveFields: [...liveFields.values()] };
    return { template, parents: [...parentIndexes.keys()], errors };
  }
}

/** The placeholders of one live field, in all the renderings that are being filled. */
interface PlaceholderBatch {
  readonly parents: unknown[];
  readonly parentPaths: Path[];
  /** For each placeholder, its rendering's list of values and its index in that. */
  readonly targets: [values: JsonFragment[], index: number][];
}

/** Completes renderings of one field, which are at `paths`. Each live field runs once for all of them. */
export function fillPlaceholders(
  executor: Executor,
  rootPlan: FieldPlan,
  renderings: readonly Rendering[],
  paths: readonly Path[],
): MaybePromise<JsonFragment[]> {
  const { explanation, args } = executor.context;
  const batches = new Map<FieldPlan, PlaceholderBatch>();
  const valuesByRendering = renderings.map(({ template, parents }, index) => {
    const values: JsonFragment[] = [];
    for (const liveField of template?.liveFields ?? []) {
      const fieldPlan = findFieldPlan(rootPlan, liveField, args.schema);
      const batch = batches.getOrInsert(fieldPlan, { parents: [], parentPaths: [], targets: [] });
      // A PRIVATE field with a ttl has its own entry, which explains itself.
      const policy = fieldPlan.policy!;
      const isExplained = explanation && !(policy.private && policy.freshness);
      for (const { chunkIndex, path, parentIndex } of liveField.placeholders) {
        const prev = getParentPath(paths[index]!, path, liveField.parentTypes);
        batch.parents.push(parents[parentIndex]);
        batch.parentPaths.push(prev);
        batch.targets.push([values, chunkIndex]);
        if (!isExplained) continue;
        const fieldPath = { prev, key: fieldPlan.responseKey, typename: undefined };
        explanation.addLiveField([fieldPath], policy, liveField.reason);
      }
    }
    return values;
  });
  const executions = Array.from(batches, ([fieldPlan, { parents, parentPaths, targets }]) =>
    andThen(executor.executeField(fieldPlan, parents, parentPaths), (fragments) =>
      targets.forEach(([values, chunkIndex], index) => (values[chunkIndex] = fragments[index]!)),
    ),
  );
  return andThen(awaitAll(executions), () =>
    renderings.map((rendering, index) => {
      const { template, errors } = rendering;
      if (!template) return new JsonWithErrors(undefined, errors);
      const values = valuesByRendering[index]!;
      let json = template.chunks[0]!;
      let hasErrors = errors.length > 0;
      for (let i = 0; i < values.length; i++) {
        const value = values[i]!;
        hasErrors ||= typeof value !== 'string';
        json += (typeof value === 'string' ? value : (value.json ?? 'null')) + template.chunks[i + 1]!;
      }
      return hasErrors ? propagateNulls(json, rendering, values, rootPlan, paths[index]!, args.schema) : json;
    }),
  );
}

/** The plan, in this request's own document, of a live field in a template of `rootPlan`. */
export function findFieldPlan(
  rootPlan: FieldPlan,
  { parentTypes, placeholders }: LiveField,
  schema: GraphQLSchema,
): FieldPlan {
  const responseKeys = placeholders[0]!.path.filter((key) => typeof key === 'string');
  return parentTypes.reduce(
    (fieldPlan, type, i) =>
      fieldPlan
        .getChildren(schema.getType(type) as GraphQLObjectType)
        .find(({ responseKey }) => responseKey === responseKeys[i])!,
    rootPlan,
  );
}

/** A placeholder that fails in a non-null position nulls the cached values around it, up to the nearest nullable one. */
function propagateNulls(
  json: string,
  rendering: Rendering,
  values: readonly JsonFragment[],
  rootPlan: FieldPlan,
  rootPath: Path,
  schema: GraphQLSchema,
): JsonWithErrors {
  // With the field's value at the index 0, the types and the keys along a path have the same indexes.
  const data = [JSON.parse(json) as unknown];
  const errors = [...rendering.errors];
  const rootDepth = getRelativePath(undefined, rootPath).length;
  const sortErrors = (): GraphQLError[] =>
    rendering.errors.length > 0 ? errors.sort(compareByPosition(data, rootDepth)) : errors;
  const placeholders = rendering
    .template!.liveFields.flatMap((liveField) =>
      liveField.placeholders.map((each) => ({ ...each, liveField })),
    )
    .sort((a, b) => a.chunkIndex - b.chunkIndex);
  for (const { chunkIndex, path: relativePath, liveField } of placeholders) {
    const value = values[chunkIndex]!;
    const path = [0, ...relativePath];
    if (typeof value === 'string' || !getHolder(data, path)) continue;
    for (const error of value.errors) errors.push(error);
    if (value.json !== undefined) continue;
    const types = getTypesOnPath(rootPlan, findFieldPlan(rootPlan, liveField, schema));
    const nullablePath = path.slice(0, types.findLastIndex((type) => !isNonNullType(type)) + 1);
    if (nullablePath.length === 0) return new JsonWithErrors(undefined, sortErrors());
    getHolder(data, nullablePath)![nullablePath.at(-1)!] = null;
  }
  return new JsonWithErrors(JSON.stringify(data[0]), sortErrors());
}

/** The object in `data` that holds the last key of `path`, unless a null has replaced it. */
function getHolder(data: object, path: ResponsePath): Fields | undefined {
  return path
    .slice(0, -1)
    .reduce<Fields | undefined>((holder, key) => (holder?.[key] ?? undefined) as Fields, data as Fields);
}

/** Orders errors as their positions are ordered in `data`. The first `rootDepth` keys of their paths lead to `data[0]`. */
function compareByPosition(data: object, rootDepth: number): (a: GraphQLError, b: GraphQLError) => number {
  return ({ path: pathA = [] }, { path: pathB = [] }) => {
    const a = [0, ...pathA.slice(rootDepth)];
    const b = [0, ...pathB.slice(rootDepth)];
    const index = a.findIndex((key, i) => key !== b[i]);
    const holder = index < 0 ? undefined : getHolder(data, a.slice(0, index + 1));
    if (typeof a[index] === 'number') return a[index] - Number(b[index]);
    const keys = isObject(holder) ? Object.keys(holder) : [];
    return keys.indexOf(a[index]!) - keys.indexOf(b[index] as string);
  };
}

/** The type at each position from the value of `rootPlan` to that of `fieldPlan`. */
function getTypesOnPath(rootPlan: FieldPlan, fieldPlan: FieldPlan): GraphQLOutputType[] {
  const types = [rootPlan.field.type];
  for (const { field } of getDescent(rootPlan, fieldPlan)) {
    for (let type = getNullableType(types.at(-1)!); isListType(type); type = getNullableType(type.ofType))
      types.push(type.ofType);
    types.push(field.type);
  }
  return types;
}

/** The plans below `rootPlan`, down to and including `fieldPlan`. */
function getDescent(rootPlan: FieldPlan, fieldPlan: FieldPlan): FieldPlan[] {
  return fieldPlan === rootPlan ? [] : [...getDescent(rootPlan, fieldPlan.parent!), fieldPlan];
}

function getRelativePath(rootPath: Path | undefined, path: Path): ResponsePath {
  const keys: (string | number)[] = [];
  for (let each: Path | undefined = path; each !== rootPath; each = each!.prev) keys.push(each!.key);
  return keys.reverse();
}

/** The path of a placeholder's parent, in the form of `info.path`. */
function getParentPath(rootPath: Path, relativePath: ResponsePath, parentTypes: readonly string[]): Path {
  let path = rootPath;
  for (let i = 0, fieldCount = 0; i < relativePath.length - 1; i++) {
    const key = relativePath[i]!;
    path = { prev: path, key, typename: typeof key === 'string' ? parentTypes[fieldCount++] : undefined };
  }
  return path;
}
