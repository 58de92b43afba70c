/** The arguments and results of the server's commands. Files are named by URI. */
import * as vscode from "vscode";
import type { Range } from "vscode-languageclient/node";

export const LANGUAGES: readonly string[] = ["c", "java"];

export type Target = "cuda" | "opencl";

/** Says which loop a command is about. */
export interface Order {
  uri: string;
  range: Range;
  /** Of the text that `range` is in. */
  version?: number;
  target?: Target | null;
  name?: string | null;
  /** Whether each loop in `range`, or in the function around an empty one, is to get a kernel. */
  each?: boolean;
}

export interface Extraction {
  kernel: string;
  source: string;
  /** Every file that was created or changed. */
  files: string[];
  /** The shell command that builds the program, in the source's folder. */
  build: string;
  /** The full text on how to build and run. */
  advice: string;
  /** The loops that stay, of several that were asked for. */
  refused: string[];
}

/** The result of a command that may have changed files. */
export interface Done {
  files?: string[];
  extraction?: Extraction | null;
}

/** What the server asks for in the notification `kernlift/chore`. */
export interface Chore {
  action: "save" | "saveIfUndone" | "close";
  uri: string;
}

export interface Preview {
  name: string;
  refused: string[];
  /** The source, then the files to create, beginning with the kernel. */
  files: { uri: string; text: string }[];
}

export interface Loop {
  uri: string;
  /** Counted from 1. */
  line: number;
  function: string;
  verdict: string;
  reason: string;
}

export interface Scan {
  loops: Loop[];
  errors: string[];
}

/** Runs a command of the server, and does nothing with its result. */
export type Ask = <Result>(command: string, argument: unknown) => Promise<Result>;

/** The order for the active editor's selection. */
export function selectedOrder(): Order {
  const editor = vscode.window.activeTextEditor;
  if (!editor || !LANGUAGES.includes(editor.document.languageId) || editor.document.uri.scheme !== "file") {
    throw new Error("Put the cursor in a loop of a C or Java file that has been saved.");
  }
  const plain = ({ line, character }: vscode.Position): Range["start"] => ({ line, character });
  const range = { start: plain(editor.selection.start), end: plain(editor.selection.end) };
  return { uri: editor.document.uri.toString(), range, version: editor.document.version };
}
