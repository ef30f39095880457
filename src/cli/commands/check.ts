import { makeExecutableSchema } from '@graphql-tools/schema';
import { isExecutableDefinitionNode, validateSchema } from 'graphql';
import type { DocumentNode, GraphQLSchema } from 'graphql';
import { validateSchemaOptions } from '../../graphql/schema/options.ts';
import { Policies } from '../../graphql/schema/policies.ts';
import { larderTypeDefs } from '../../graphql/schema/type-defs.ts';
import { validateHints } from '../../graphql/schema/validate-schema.ts';
import { EntityRegistry } from '../../loaders/entities.ts';
import { toError } from '../../utils/errors.ts';
import { loadAppConfig, resolveAppSettings } from '../app-config.ts';
import type { AppConfig } from '../app-config.ts';
import { assumeOptions, assumeResolvers } from '../check/assumptions.ts';
import { createFieldReport, formatReportCells } from '../check/field-report.ts';
import type { FieldReport } from '../check/field-report.ts';
import type { Invocation } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { ExitCode } from '../exit.ts';
import { formatWithLocation, readDocuments } from '../files.ts';
import { formatCount, formatTable } from '../format.ts';

interface SchemaCheckResult {
  readonly fields: readonly FieldReport[];
  readonly errors: readonly string[];
  readonly warnings: readonly string[];
  /** Options of `useLarder` that the schema needs, and that could not be checked. */
  readonly assumed: readonly string[];
}

export async function runCommand(invocation: Invocation): Promise<ExitCode> {
  const { operands, flags, terminal } = invocation;
  const { documents, syntaxErrors } = readDocuments(operands);
  const app = await loadAppConfig(invocation);
  const result = syntaxErrors.length > 0 ? createErrorResult(syntaxErrors) : checkDocuments(documents, app);

  const { fields, errors, warnings, assumed } = result;
  const mayNeedConfig = !app && fields.length > 0 && errors.length + warnings.length > 0;
  terminal.printResult(result, [
    ...(fields.length > 0 ? [...formatTable(fields.map(formatReportCells)), ''] : []),
    ...errors.map((error) => `error: ${error}`),
    ...warnings.map((warning) => `warning: ${warning}`),
    ...(assumed.length > 0 ? [`note: assumed that useLarder is given ${assumed.join(', ')}.`] : []),
    ...(mayNeedConfig
      ? ["note: if the app's loaders or options account for any of these, pass them with --config."]
      : []),
    `${formatCount(fields.length, 'field')}, ${formatCount(errors.length, 'error')}, ${formatCount(warnings.length, 'warning')}.`,
  ]);
  return errors.length > 0 || (warnings.length > 0 && flags.has('strict')) ? EXIT.failed : EXIT.ok;
}

function checkDocuments(documents: readonly DocumentNode[], app: AppConfig | undefined): SchemaCheckResult {
  try {
    const schema = buildSchema(documents, app);
    const schemaErrors = validateSchema(schema);
    return schemaErrors.length > 0
      ? createErrorResult(schemaErrors.map(formatWithLocation))
      : analyzeSchema(schema, app);
  } catch (error) {
    return createErrorResult(toError(error).message.split(/\n+/));
  }
}

/** Yoga and Apollo Server both depend on `makeExecutableSchema`, which merges a type defined in several files. */
function buildSchema(documents: readonly DocumentNode[], app: AppConfig | undefined): GraphQLSchema {
  const typeDefs = documents.map((document) => ({
    ...document,
    definitions: document.definitions.filter((definition) => !isExecutableDefinitionNode(definition)),
  }));
  const schema = makeExecutableSchema({
    typeDefs: [larderTypeDefs, ...typeDefs],
    resolvers: app?.resolvers as never,
  });
  if (!app?.resolvers) assumeResolvers(schema);
  return schema;
}

function analyzeSchema(schema: GraphQLSchema, app: AppConfig | undefined): SchemaCheckResult {
  const { options, assumed } = app?.plugin ? { options: app.plugin, assumed: [] } : assumeOptions(schema);
  validateSchemaOptions(options, ['http', 'replaceExecutor', 'inlineTrace']);
  const settings = resolveAppSettings(app);
  const entities = new EntityRegistry(settings, settings.loaders);
  const policies = new Policies(schema, options, entities, settings.loaders);
  const { problems, warnings } = validateHints(schema, policies, entities, settings.loaders);
  return {
    fields: [...policies.fields.values()].map((policy) => createFieldReport(schema, policies, policy)),
    errors: problems,
    warnings,
    assumed,
  };
}

function createErrorResult(errors: readonly string[]): SchemaCheckResult {
  return { fields: [], errors, warnings: [], assumed: [] };
}
