import {
  getNamedType,
  getNullableType,
  getOperationAST,
  isAbstractType,
  isEnumType,
  isListType,
  isNonNullType,
  isObjectType,
  isScalarType,
  isSpecifiedScalarType,
  isWrappingType,
  Kind,
  SchemaMetaFieldDef,
  typeFromAST,
  TypeMetaFieldDef,
  TypeNameMetaFieldDef,
  versionInfo,
} from 'graphql';
import type {
  ASTNode,
  DirectiveNode,
  DocumentNode,
  FieldNode,
  FragmentDefinitionNode,
  GraphQLLeafType,
  GraphQLNamedType,
  GraphQLObjectType,
  GraphQLType,
  OperationDefinitionNode,
  SelectionNode,
  SelectionSetNode,
} from 'graphql';
import { LRUCache } from 'lru-cache';
import { computeHash } from '../../cache/codec/keys.ts';
import { isObject, type Fields } from '../../utils/objects.ts';
import { isHintedProperty, type CachedSchema } from '../schema/cached-schema.ts';
import type { FieldPolicy } from '../schema/policies.ts';
import { getResolver, type Field, type Resolver } from '../schema/resolvers.ts';

/** The maximum number of `@skip` and `@include` outcomes for which an operation's field plans are cached. */
const MAX_TREES = 16;

let nextPlanId = 0;

/** The operation plans of one schema, by document and operation name. */
export class OperationPlanCache {
  readonly #schema: CachedSchema;
  readonly #byDocument = new WeakMap<DocumentNode, Map<string | null | undefined, OperationPlan>>();

  constructor(schema: CachedSchema) {
    this.#schema = schema;
  }

  /** Undefined if the document has no such operation, which the server's executor then reports. */
  getPlan(document: DocumentNode, name: string | null | undefined): OperationPlan | undefined {
    const plans = this.#byDocument.getOrInsertComputed(document, () => new Map());
    const operation = plans.has(name) ? undefined : getOperationAST(document, name);
    if (operation) plans.set(name, new OperationPlan(this.#schema, document, operation));
    return plans.get(name);
  }
}

/** The analysis of one operation of one document, which all its executions share. */
export class OperationPlan {
  readonly id = nextPlanId++;
  readonly schema: CachedSchema;
  readonly operation: OperationDefinitionNode;
  readonly fragments = Object.create(null) as Record<string, FragmentDefinitionNode>;
  /** The number of variables and fragments that the document defines for the operation. */
  readonly size: number;
  /** The names of its variables, if coercing them runs none of the user's code. */
  readonly plainVariables: readonly string[] | undefined;
  /** False if an error in a non-null position makes only that position null, and not its parent. */
  readonly propagatesErrors: boolean;
  /** Set once a resolver has been seen to write to the context for each of its parents. */
  dependsOnFieldOrder = false;

  #selection: SelectionSummary | undefined;
  #selectsCachedField: boolean | undefined;
  #deferredFields: Set<FieldNode> | undefined;
  #trees: LRUCache<string, FieldPlanTree> | undefined;
  #tree: FieldPlanTree | undefined;

  constructor(schema: CachedSchema, document: DocumentNode, operation: OperationDefinitionNode) {
    for (const definition of document.definitions) {
      if (definition.kind === Kind.FRAGMENT_DEFINITION) this.fragments[definition.name.value] = definition;
    }
    const variables = operation.variableDefinitions ?? [];
    this.schema = schema;
    this.operation = operation;
    this.propagatesErrors = !operation.directives?.some(disablesErrorPropagation);
    this.size = variables.length + document.definitions.length - 1;
    this.plainVariables = variables.every(({ type }) => getPlainLeaf(typeFromAST(schema.schema, type)))
      ? variables.map(({ variable }) => variable.name.value)
      : undefined;
  }

  /** The whole operation, with its fragments. */
  get selection(): SelectionSummary {
    return (this.#selection ??= new SelectionSummary([this.operation], this.fragments));
  }

  get selectsCachedField(): boolean {
    const { cachedFieldNames } = this.schema;
    return (this.#selectsCachedField ??= !this.selection.fieldNames.isDisjointFrom(cachedFieldNames));
  }

  /** Whether a field may run after the response's initial payload has been sent, under `@defer` or `@stream`. */
  isDeferred(nodes: readonly FieldNode[]): boolean {
    if (!this.selection.needsServerExecutor) return false;
    const deferredFields = (this.#deferredFields ??= findDeferredFields(this));
    return nodes.some((node) => deferredFields.has(node));
  }

  /**
   * Undefined if a condition is not a Boolean, which the server's executor then reports. Also undefined if a fragment
   * has variables, since a field's arguments then do not follow from its node and the operation's variables.
   */
  getFieldPlanTree(variables: Fields): FieldPlanTree | undefined {
    if (this.#tree) return this.#tree;
    if (this.selection.hasFragmentVariables) return undefined;
    const conditions = new Map(Array.from(this.selection.conditions, (name) => [name, variables[name]]));
    const createTree = (): FieldPlanTree => new FieldPlanTree(this, conditions);
    if (conditions.size === 0) return (this.#tree = createTree());
    const values = [...conditions.values()];
    if (values.some((value) => typeof value !== 'boolean')) return undefined;
    const trees = (this.#trees ??= new LRUCache({ max: MAX_TREES }));
    const key = values.join();
    return trees.get(key) ?? trees.set(key, createTree()).get(key);
  }
}

/** Returns the nullable form of an enum or a built-in scalar, whose coercion runs none of the user's code. */
function getPlainLeaf(wrapped: GraphQLType | undefined): GraphQLLeafType | undefined {
  const type = getNullableType(wrapped);
  return isEnumType(type) || (isScalarType(type) && isSpecifiedScalarType(type)) ? type : undefined;
}

const META_FIELDS = new Map<string, Field>(
  [SchemaMetaFieldDef, TypeMetaFieldDef, TypeNameMetaFieldDef].map((field) => [field.name, field]),
);

type SelectionOwner = FieldNode | OperationDefinitionNode;

/** An operation's field plans, for one outcome of its `@skip` and `@include`. Each level is compiled on first use. */
export class FieldPlanTree {
  readonly plan: OperationPlan;

  readonly #conditions: ReadonlyMap<string, unknown>;
  readonly #byFirstNode = new WeakMap<FieldNode, FieldPlan[]>();
  #roots: readonly FieldPlan[] | undefined;

  constructor(plan: OperationPlan, conditions: ReadonlyMap<string, unknown>) {
    this.plan = plan;
    this.#conditions = conditions;
  }

  get roots(): readonly FieldPlan[] {
    const { schema, operation } = this.plan;
    return (this.#roots ??= this.collectFields(schema.schema.getQueryType()!, [operation]));
  }

  /** Returns the plan of a field that the server's executor is running. */
  getFieldPlan(parentType: GraphQLObjectType, field: Field, nodes: readonly FieldNode[]): FieldPlan {
    const candidates = this.#byFirstNode.getOrInsertComputed(nodes[0]!, () => []);
    const hasSameNodes = (each: FieldPlan): boolean =>
      each.nodes.length === nodes.length && each.nodes.every((node, i) => node === nodes[i]);
    let fieldPlan = candidates.find((each) => each.field === field && hasSameNodes(each));
    if (!fieldPlan) candidates.push((fieldPlan = new FieldPlan(this, parentType, field, nodes)));
    return fieldPlan;
  }

  /** The specification's CollectFields: one plan for each response key that `nodes` select on `type`. */
  collectFields(type: GraphQLObjectType, nodes: readonly SelectionOwner[], parent?: FieldPlan): FieldPlan[] {
    const byKey = new Map<string, FieldNode[]>();
    const visitedFragments = new Set<string>();
    const visitSelectionSet = (selectionSet: SelectionSetNode | undefined): void => {
      for (const node of selectionSet?.selections ?? []) {
        if (this.#isExcluded(node)) continue;
        if (node.kind === Kind.FIELD) {
          byKey.getOrInsertComputed((node.alias ?? node.name).value, () => []).push(node);
          continue;
        }
        if (node.kind === Kind.FRAGMENT_SPREAD) {
          if (visitedFragments.has(node.name.value)) continue;
          visitedFragments.add(node.name.value);
        }
        const fragment = node.kind === Kind.INLINE_FRAGMENT ? node : this.plan.fragments[node.name.value];
        if (this.#matchesTypeCondition(type, fragment?.typeCondition?.name.value))
          visitSelectionSet(fragment?.selectionSet);
      }
    };
    for (const node of nodes) visitSelectionSet(node.selectionSet);
    return [...byKey.values()].flatMap((fieldNodes) => {
      const name = fieldNodes[0]!.name.value;
      const field = type.getFields()[name] ?? META_FIELDS.get(name);
      return field ? new FieldPlan(this, type, field, fieldNodes, parent) : [];
    });
  }

  #matchesTypeCondition(type: GraphQLObjectType, condition: string = type.name): boolean {
    const { schema } = this.plan.schema;
    const conditionType = schema.getType(condition);
    return conditionType === type || (isAbstractType(conditionType) && schema.isSubType(conditionType, type));
  }

  #isExcluded({ directives = [] }: SelectionNode): boolean {
    return directives.some(({ name, arguments: args }) => {
      if (name.value !== 'skip' && name.value !== 'include') return false;
      const condition = args?.[0]?.value;
      const value =
        condition?.kind === Kind.VARIABLE
          ? this.#conditions.get(condition.name.value)
          : condition?.kind === Kind.BOOLEAN && condition.value;
      return value === (name.value === 'skip');
    });
  }
}

/** One field, as selected at one path of an operation, on one object type. It executes once for all its parents. */
export class FieldPlan {
  readonly parent: FieldPlan | undefined;
  readonly responseKey: string;
  readonly nodes: readonly FieldNode[];
  readonly parentType: GraphQLObjectType;
  readonly field: Field;
  readonly type: GraphQLNamedType;
  /** The number of list types that wrap the field's type. */
  readonly listDepth: number;
  readonly nullable: boolean;
  readonly resolver: Resolver | undefined;
  /** Undefined for introspection. */
  readonly policy: FieldPolicy | undefined;
  /** Set if the field is a property of its parent with a built-in or enum type, and no hint needs it to be run. */
  readonly plainLeaf: GraphQLLeafType | undefined;
  /** Set once such a property has been seen to be a promise. */
  hasPromiseValues = false;

  readonly #tree: FieldPlanTree;
  #children: Map<GraphQLObjectType, readonly FieldPlan[]> | undefined;
  #selection: SelectionSummary | undefined;
  #vary: readonly string[] | undefined;
  #hintedProperties: readonly FieldPolicy[] | undefined;

  constructor(
    tree: FieldPlanTree,
    parentType: GraphQLObjectType,
    field: Field,
    nodes: readonly FieldNode[],
    parent?: FieldPlan,
  ) {
    const policy = tree.plan.schema.fields.get(field);
    this.#tree = tree;
    this.parent = parent;
    this.responseKey = (nodes[0]!.alias ?? nodes[0]!.name).value;
    this.nodes = nodes;
    this.parentType = parentType;
    this.field = field;
    this.type = getNamedType(field.type);
    this.listDepth = getListDepth(field.type);
    this.nullable = !isNonNullType(field.type);
    this.resolver = getResolver(field);
    this.policy = policy;
    const isHinted = policy && (policy.root || policy.private || policy.tags);
    const isProperty = !this.resolver && !isHinted && !nodes[0]!.arguments?.length;
    this.plainLeaf = isProperty ? getPlainLeaf(field.type) : undefined;
  }

  /** Returns the plans of the subfields that are selected on `type`. */
  getChildren(type: GraphQLObjectType): readonly FieldPlan[] {
    this.#children ??= new Map();
    return this.#children.getOrInsertComputed(type, () => this.#tree.collectFields(type, this.nodes, this));
  }

  /**
   * Includes the operation's own directives, since a resolver may read them. An item of `_entities` does not depend
   * on that field's argument, which is the whole list.
   */
  get selection(): SelectionSummary {
    if (this.#selection) return this.#selection;
    const { operation, fragments } = this.#tree.plan;
    const nodes = this.nodes.map((node) => (this.policy?.isReference ? { ...node, arguments: [] } : node));
    return (this.#selection = new SelectionSummary([...nodes, ...(operation.directives ?? [])], fragments));
  }

  /** The names of the `vary` functions that apply to this field or to any of its descendants. */
  get vary(): readonly string[] {
    if (this.#vary) return this.#vary;
    const { globalVaryNames, varyNamesByField } = this.#tree.plan.schema;
    const hinted = this.selection.fieldNames.values().flatMap((name) => varyNamesByField.get(name) ?? []);
    return (this.#vary = [...new Set([...globalVaryNames, ...hinted])]);
  }

  /**
   * The descendant fields that have a ttl and no resolver. Such a property is as old as the value that contains it, so
   * its ttl must limit that value's entry.
   */
  get hintedProperties(): readonly FieldPolicy[] {
    if (this.#hintedProperties) return this.#hintedProperties;
    const { schema, hasHintedProperties } = this.#tree.plan.schema;
    const policies = new Set<FieldPolicy>();
    const visited = new Map<FieldNode, Set<GraphQLNamedType>>();
    const visitField = (type: GraphQLNamedType, node: FieldNode): void => {
      const types = visited.getOrInsertComputed(node, () => new Set());
      if (types.has(type)) return;
      types.add(type);
      if (isAbstractType(type)) for (const member of schema.getPossibleTypes(type)) visitField(member, node);
      if (!isObjectType(type)) return;
      for (const { policy, resolver, nodes } of this.#tree.collectFields(type, [node])) {
        if (!policy || resolver) continue;
        if (isHintedProperty(policy)) policies.add(policy);
        for (const inner of nodes) visitField(policy.type, inner);
      }
    };
    if (hasHintedProperties) for (const node of this.nodes) visitField(this.type, node);
    return (this.#hintedProperties = [...policies]);
  }
}

const summaries = new WeakMap<ASTNode, NodeSummary>();

class Summary {
  /** Equal for two summaries exactly when their nodes' contents are equal. */
  hash = '';
  readonly fieldNames = new Set<string>();
  readonly variables = new Set<string>();
  /** The variables of its `@skip` and `@include`. */
  readonly conditions = new Set<string>();
  /** An incremental response is not one JSON value, and an executor treats an object with a `then` as a promise. */
  needsServerExecutor = false;
  hasFragmentVariables = false;
}

/** Summarizes all of a document that can affect `nodes`: their own contents, and the fragments that they reach. */
export class SelectionSummary extends Summary {
  constructor(nodes: readonly ASTNode[], fragments: Readonly<OperationPlan['fragments']>) {
    super();
    const reachableNodes = new Set(nodes);
    let text = '';
    for (const node of reachableNodes) {
      const summary = summaries.getOrInsertComputed(node, () => new NodeSummary(node));
      text += summary.hash;
      this.needsServerExecutor ||= summary.needsServerExecutor;
      this.hasFragmentVariables ||= summary.hasFragmentVariables;
      for (const name of summary.fieldNames) this.fieldNames.add(name);
      for (const name of summary.variables) this.variables.add(name);
      for (const name of summary.conditions) this.conditions.add(name);
      for (const name of summary.spreads) if (fragments[name]) reachableNodes.add(fragments[name]);
    }
    this.hash = computeHash(text);
  }
}

export function isIncremental({ name }: DirectiveNode): boolean {
  return name.value === 'defer' || name.value === 'stream';
}

function disablesErrorPropagation({ name }: DirectiveNode): boolean {
  return name.value === 'experimental_disableErrorPropagation';
}

/** A summary of one AST node and its descendants. Fragment spreads are not followed. */
class NodeSummary extends Summary {
  readonly spreads: string[] = [];

  constructor(root: ASTNode) {
    super();
    this.hash = computeHash(this.#serializeNode(root));
  }

  /** This single pass takes a fraction of the time of `visit` and `print`, and it runs for every new document. */
  #serializeNode(node: ASTNode): string {
    this.#addNode(node);
    let text = '(';
    for (const [name, value] of Object.entries<unknown>(node as never)) {
      for (const item of Array.isArray(value) ? (value as unknown[]) : [value]) {
        if (typeof item === 'string' || typeof item === 'boolean') text += name + JSON.stringify(item);
        else if (isObject(item) && 'kind' in item) text += name + this.#serializeNode(item as never);
      }
    }
    return `${text})`;
  }

  #addNode(node: ASTNode): void {
    if (node.kind === Kind.FIELD) {
      this.fieldNames.add(node.name.value);
      this.needsServerExecutor ||= (node.alias ?? node.name).value === 'then';
    } else if (node.kind === Kind.VARIABLE) {
      this.variables.add(node.name.value);
    } else if (node.kind === Kind.FRAGMENT_SPREAD) {
      this.spreads.push(node.name.value);
    } else if (node.kind === Kind.FRAGMENT_DEFINITION) {
      this.hasFragmentVariables ||= Boolean(node.variableDefinitions?.length);
    } else if (node.kind === Kind.DIRECTIVE) {
      const name = node.name.value;
      const condition = name === 'skip' || name === 'include' ? node.arguments?.[0]?.value : undefined;
      // With graphql 16, only some servers' executors implement the second directive.
      this.needsServerExecutor ||=
        isIncremental(node) || (versionInfo.major < 17 && disablesErrorPropagation(node));
      if (condition?.kind === Kind.VARIABLE) this.conditions.add(condition.name.value);
    }
  }
}

/** In `{ a @stream { b } ... @defer { c } }`, the deferred fields are `b` and `c`. */
function findDeferredFields({ operation, fragments }: OperationPlan): Set<FieldNode> {
  const initialSelections = new Set([operation.selectionSet]);
  const deferredSelections = new Set<SelectionSetNode>();
  const fields = new Set<FieldNode>();
  const addSelectionSet = (selectionSets: Set<SelectionSetNode>, node: SelectionNode): void => {
    const inner = (node.kind === Kind.FRAGMENT_SPREAD ? fragments[node.name.value] : node)?.selectionSet;
    if (inner) selectionSets.add(inner);
  };

  for (const { selections } of initialSelections) {
    for (const node of selections)
      addSelectionSet(node.directives?.some(isIncremental) ? deferredSelections : initialSelections, node);
  }
  for (const { selections } of deferredSelections) {
    for (const node of selections) {
      if (node.kind === Kind.FIELD) fields.add(node);
      addSelectionSet(deferredSelections, node);
    }
  }
  return fields;
}

export function getListDepth(type: GraphQLType): number {
  return isWrappingType(type) ? getListDepth(type.ofType) + Number(isListType(type)) : 0;
}
