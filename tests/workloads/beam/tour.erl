%% erl -noshell -run tour main SECONDS CASE...: spends that much CPU time in each case.
%% No call here is a tail call unless it says so. After its PID it prints each backtrace of spin/1 once.
-module(tour).
-export([main/1, visit/2, shares/0, deep/0, funs/0, catching/0, calls/0, bifs/0, garbage/0, nif/0,
         'größe'/0, churn/0, reloads/0, workers/0, compiler/0]).

main([Seconds | Cases]) ->
    erlang:system_flag(backtrace_depth, 64),
    io:setopts([{encoding, unicode}]),
    io:format("~s~n", [os:getpid()]),
    [apart(list_to_float(Seconds), list_to_atom(Case)) || Case <- Cases],
    halt().

apart(Seconds, Case) ->
    {_, Monitor} = spawn_monitor(?MODULE, visit, [used() + Seconds * 1000, Case]),
    receive {'DOWN', Monitor, _, _, Why} -> normal = Why end.

used() -> element(1, statistics(runtime)).

visit(End, Case) ->
    ?MODULE:Case(),
    case used() < End of
        true -> visit(End, Case); % a tail call
        false -> ok
    end.

spin(Turns) ->
    {_, [_ | Callers]} = process_info(self(), current_stacktrace),
    put(Callers, told) =:= told orelse tell(Callers),
    count(Turns * 1000000, 0) + 1.

tell(Callers) ->
    io:put_chars([[io_lib:format("~ts:~ts/~b\t~ts\t~b\t", [M, F, A, File, Line])
                   || {M, F, A, [{file, File}, {line, Line}]} <- lists:reverse(Callers)], $\n]).

count(0, Sum) -> Sum;
count(N, Sum) -> count(N - 1, Sum bxor N).

heavy() -> spin(3) + 1.
light() -> spin(1) + 1.

shares() ->
    heavy(),
    light() + 1.

deep() -> descend(2000) + 1.
descend(0) -> light() + 1;
descend(Depth) -> descend(Depth - 1) + 1.

funs() -> length(lists:map(fun(N) -> light() + N end, [1, 2])).

catching() -> try light() + 1 catch _:_ -> 0 end.

'größe'() -> light() + 1.

%% Short calls, whose new frames lie on the return addresses of the last ones.
calls() -> repeat(20000) + 1.
repeat(0) -> 0;
repeat(N) -> narrow(N), wide(N, N, N), repeat(N - 1).
narrow(N) -> narrow2(N) + 1.
narrow2(N) -> narrow3(N) + 1.
narrow3(N) -> same(N) + 1.
same(N) -> N.
wide(A, B, C) -> D = leaf(A), E = leaf(B), F = leaf(C), leaf(A + B + C + D + E + F) + 1.
leaf(N) -> N * N rem 7.

bifs() -> byte_size(erlang:md5(binary:copy(<<"tea">>, 10000))).

garbage() ->
    put(kept, lists:seq(1, 100000)),
    [erlang:garbage_collect() || _ <- [1, 2, 3]].

nif() ->
    erlang:load_nif(filename:join(filename:dirname(code:which(?MODULE)), "bridge"), 0),
    cross() + 1.
cross() -> erlang:nif_error(not_loaded).

workers() ->
    Self = self(),
    [receive Pid -> ok end || Pid <- [spawn(fun() -> bifs(), Self ! self() end) || _ <- lists:seq(1, 64)]].

%% Each plugin is purged before the next takes its place.
churn() ->
    N = erlang:unique_integer([positive, monotonic]),
    Name = list_to_atom("plugin" ++ integer_to_list(1000 + N)),
    {module, Name} = code:load_binary(Name, "", plugin(Name, "work")),
    case N rem 2 of 0 -> even(Name); 1 -> odd(Name) end,
    code:delete(Name),
    code:purge(Name).
plugin(Name, Function) ->
    Source = ["-module(" ++ atom_to_list(Name) ++ ").", "-export([" ++ Function ++ "/1]).",
              Function ++ "(0) -> 0; " ++ Function ++ "(N) -> " ++ Function ++ "(N - 1)."],
    {ok, Name, Code} = compile:forms([form(Text) || Text <- Source]),
    Code.
form(Text) -> element(2, erl_parse:parse_form(element(2, erl_scan:string(Text)))).
even(Plugin) -> Plugin:work(20000000) + 1.
odd(Plugin) -> Plugin:work(20000000) + 2.

%% Two versions of one module, which differ only in the name of their function.
reloads() ->
    Versions = [{tick, plugin(clock, "tick")}, {tock, plugin(clock, "tock")}],
    [reload(Function, Code) || _ <- lists:seq(1, 20), {Function, Code} <- Versions].
reload(Function, Code) ->
    {module, clock} = code:load_binary(clock, "", Code),
    case Function of tick -> ticking(); tock -> tocking() end,
    code:delete(clock),
    code:purge(clock).
ticking() -> clock:tick(3000000) + 1.
tocking() -> clock:tock(3000000) + 2.

compiler() ->
    Source = filename:join(filename:dirname(code:which(?MODULE)), "tour.erl"),
    {ok, _, _} = compile:file(Source, [binary]).
