// Runs a Lua script, and passes it a number that says how much work to do.
//
//     lua_workload SCRIPT SIZE
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Lua seeds its string hash from the clock. A stopped clock makes branch counts repeatable.
time_t time(time_t *timer) {
    if (timer)
        *timer = 0;
    return 0;
}

// The seed also hashes addresses, which differ in an optimized binary. Needs --wrap=luaS_hash.
unsigned __wrap_luaS_hash(const char *text, size_t length, unsigned seed);
unsigned __wrap_luaS_hash(const char *text, size_t length, unsigned seed) {
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s SCRIPT SIZE\n", argv[0]);
        return 2;
    }
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    int status = luaL_loadfile(lua, argv[1]);
    if (status == LUA_OK) {
        lua_pushinteger(lua, strtol(argv[2], NULL, 10));
        status = lua_pcall(lua, 1, 0, 0);
    }
    if (status != LUA_OK)
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return status != LUA_OK;
}
