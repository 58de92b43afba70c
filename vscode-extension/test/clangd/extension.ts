/** Starts clangd for C files, as its own extension does. That one is only in the marketplace. */
import { LanguageClient } from "vscode-languageclient/node";

export async function activate(): Promise<void> {
  const server = { command: "clangd", args: ["--background-index=false"] };
  await new LanguageClient("clangd", server, { documentSelector: [{ scheme: "file", language: "c" }] }).start();
}
