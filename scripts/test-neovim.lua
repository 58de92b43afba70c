-- Asks about a refused loop and extracts another, as a user would. Run by scripts/test-neovim.

---@param what string
---@param condition fun(): boolean
local function wait_for(what, condition)
  assert(vim.wait(180000, condition, 50), "gave up waiting for " .. what)
end

---@param file string
local function open(file)
  vim.cmd.edit(file)
  wait_for("the server to attach", function()
    return #vim.lsp.get_clients({ bufnr = 0, name = "kernlift" }) == 1
  end)
end

---Runs the code action whose title has `title`, where `file` has `text`.
---@param file string
---@param text string
---@param title string
local function act(file, text, title)
  open(file)
  assert(vim.fn.search(text) > 0, file .. " lacks " .. text)
  vim.lsp.buf.code_action({
    apply = true,
    ---@param action lsp.CodeAction
    ---@return boolean
    filter = function(action)
      return action.title:find(title, 1, true) ~= nil
    end,
  })
end

dofile(vim.env.WORK .. "/init.lua")

act("sums.c", "for (int i = 1", "Why can't this loop run on the GPU?")
wait_for("the reason", function()
  local diagnostic = vim.diagnostic.get(0)[1]
  return diagnostic ~= nil and diagnostic.message:find(vim.env.REFUSAL, 1, true) ~= nil
end)

act("saxpy.c", "for (", "Extract OpenCL kernel")

---@type string?
local build
wait_for("the build command", function()
  build = vim.fn.execute("messages"):match("build and run with: ([^\n]+)")
  return build ~= nil
end)
vim.fn.writefile({ build }, vim.env.WORK .. "/build-command")
vim.cmd("wall ++p")

---@param file string
---@return string
local function read(file)
  return vim.uv.fs_stat(file) and vim.fn.readblob(file) or ""
end

vim.cmd("undo | write")
wait_for("the generated files to go", function()
  return vim.uv.fs_stat("gpu") == nil
end)
vim.cmd("redo | write")
wait_for("the generated files to return", function()
  return read("gpu/saxpy_kernel.c") ~= ""
end)

local kernel = read("gpu/saxpy_kernel.c")
open("case.h")
vim.cmd("%substitute/EXTRA 0/EXTRA 1/ | write")
wait_for("the kernel to be regenerated", function()
  return read("gpu/saxpy_kernel.c") ~= kernel
end)

-- The lenses at the end of a long file come once it is in view, also after an edit elsewhere.
local long = vim.fn["repeat"]({ "" }, 2500)
table.insert(long, "void clear(int n, int *v) { for (int i = 0; i < n; i++) v[i] = 0; }")
vim.fn.writefile(long, "long.c")
open("long.c")
vim.lsp.codelens.enable(true, { bufnr = 0 })
vim.cmd("normal! O")
vim.cmd("normal! G")
wait_for("the lenses", function()
  vim.cmd("redraw!")
  local shown = vim.inspect(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true }))
  return shown:find("Extract CUDA kernel.*Extract OpenCL kernel") ~= nil
end)
vim.cmd("bwipeout!")
vim.fn.delete("long.c")

vim.lsp.enable("kernlift", false)
wait_for("the server to exit", function()
  return #vim.lsp.get_clients() == 0
end)
