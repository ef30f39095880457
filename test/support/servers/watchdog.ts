import { spawn } from 'node:child_process';

/**
 * Runs a shell script once this process is gone, and returns a function that cancels it. An exit handler
 * would miss SIGKILL, which is how a stuck test worker ends; a shell reading from our pipe does not.
 */
export function runAfterExit(script: string, ...args: string[]): () => void {
  const shell = spawn('/bin/sh', ['-c', `read -r _; ${script}`, 'watchdog', ...args], {
    // Its own process group, so that Ctrl-C does not end it along with us.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  shell.unref();
  return () => void shell.kill('SIGKILL');
}
