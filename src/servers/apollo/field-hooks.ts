import { defaultFieldResolver, isIntrospectionType, isObjectType, type GraphQLSchema } from 'graphql';
import { markWrapperTransparent, type Field, type Resolver } from '../../graphql/schema/resolvers.ts';

/** Apollo puts a symbol with this description in the context of each request that has a `willResolveField` hook. */
const HOOK_SYMBOL_DESCRIPTION = 'apolloServerExecutionDispatcherWillResolveField';

/**
 * The context property that holds the server's `fieldResolver`. Apollo 5's wrappers use it only in requests with
 * hooks.
 */
export const FIELD_RESOLVER = Symbol('larder.fieldResolver');

type SymbolKeyedContext = Record<symbol, Resolver | undefined> | null | undefined;

const detectorsBySchema = new WeakMap<GraphQLSchema, FieldHookDetector>();

/** Detects code that runs before a schema's resolvers, where the cache cannot track it. */
export class FieldHookDetector {
  /** Whether a plugin has wrapped resolvers in place since the cache did. Undefined until the first execution. */
  isRewrapped: boolean | undefined;

  /** Each field's resolver without Apollo's wrapper. Empty once Apollo has wrapped them. */
  readonly #resolvers: Map<Field, Resolver | undefined>;

  static getForSchema(schema: GraphQLSchema): FieldHookDetector {
    return detectorsBySchema.getOrInsertComputed(schema, () => new FieldHookDetector(schema));
  }

  private constructor(schema: GraphQLSchema) {
    const types = Object.values(schema.getTypeMap()).filter(isObjectType);
    const fields = types.flatMap((type) =>
      isIntrospectionType(type) ? [] : Object.values<Field>(type.getFields()),
    );
    this.#resolvers = new Map(fields.map((field) => [field, field.resolve]));
  }

  /** Must be called in the first `executionDidStart`, since Apollo may wrap the resolvers right after that. */
  detectRewrapping(): void {
    if (this.isRewrapped !== undefined) return;
    this.isRewrapped = [...this.#resolvers].some(
      ([field, originalResolver]) => field.resolve !== originalResolver,
    );
    for (const field of this.#resolvers.keys()) this.#resolvers.set(field, field.resolve);
  }

  /**
   * Returns whether any plugin has given this request a `willResolveField` hook.
   *
   * For the first request that has one, Apollo permanently wraps every resolver in place. Its wrappers read the
   * context, so one traced request would make every field request-specific. This method therefore restricts them to
   * the requests that have hooks.
   */
  detectHooks(context: object): boolean {
    const hookSymbol = Object.getOwnPropertySymbols(context).find(
      ({ description }) => description === HOOK_SYMBOL_DESCRIPTION,
    );
    if (!hookSymbol) return false;
    for (const [field, originalResolver] of this.#resolvers)
      if (field.resolve !== originalResolver) restrictWrapperToHooks(field, originalResolver, hookSymbol);
    this.#resolvers.clear();
    return true;
  }
}

function restrictWrapperToHooks(
  field: Field,
  originalResolver: Resolver | undefined,
  hookSymbol: symbol,
): void {
  const wrapper = field.resolve!;
  field.resolve = (parent, args, context, info) => {
    const keyedContext = context as SymbolKeyedContext;
    const resolve = keyedContext?.[hookSymbol]
      ? wrapper
      : (originalResolver ?? keyedContext?.[FIELD_RESOLVER] ?? defaultFieldResolver);
    return resolve(parent, args, context, info);
  };
  markWrapperTransparent(field.resolve, originalResolver);
}
