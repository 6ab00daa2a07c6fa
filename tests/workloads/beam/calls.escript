#!/usr/bin/env escript
%% Prints each call in the bytecode of the given modules: the caller, "call" or "tail", and the
%% callee. That is "?" where only the running program knows it.

-mode(compile).

main(Modules) ->
    io:setopts([{encoding, unicode}]),
    [print(code:which(list_to_atom(Module))) || Module <- Modules].

print(Path) when is_list(Path) ->
    {beam_file, Module, _, _, _, Functions} = beam_disasm:file(Path),
    [
        io:format("~ts\t~s\t~ts~n", [name({Module, Name, Arity}), Kind, name(Callee)])
     || {function, Name, Arity, _, Code} <- Functions,
        {Kind, Callee} <- [{tail, {Module, Name, Arity}} | lists:flatmap(fun calls/1, Code)]
    ];
print(_Preloaded) ->
    ok.

calls({call, _, Callee}) -> [{call, Callee}];
calls({call_ext, _, Callee}) -> [{call, Callee}];
calls({call_only, _, Callee}) -> [{tail, Callee}];
calls({call_ext_only, _, Callee}) -> [{tail, Callee}];
calls({call_last, _, Callee, _}) -> [{tail, Callee}];
calls({call_ext_last, _, Callee, _}) -> [{tail, Callee}];
calls(Op) when is_tuple(Op) ->
    Dynamic = lists:member(element(1, Op), [call_fun, call_fun2, apply, apply_last]),
    [{Kind, unknown} || Dynamic, Kind <- [call, tail]];
calls(_) ->
    [].

name({extfunc, erlang, apply, _}) -> "?";
name({extfunc, Module, Name, Arity}) -> name({Module, Name, Arity});
name({Module, Name, Arity}) -> io_lib:format("~ts:~ts/~b", [Module, Name, Arity]);
name(unknown) -> "?".
