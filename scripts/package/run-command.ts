import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const TIMEOUT_MS = 600_000;

/** Returns the command's standard output. If it fails, the error has both of its outputs. */
export async function runCommand(cwd: string, command: string, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(command, args, { cwd, timeout: TIMEOUT_MS })).stdout;
  } catch (error) {
    const { message, stdout } = error as Error & { stdout: string };
    throw new Error(`In ${cwd}: ${message}${stdout}`, { cause: error });
  }
}
