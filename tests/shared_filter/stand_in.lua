-- Goes in front of the library's script, and answers its BF commands in the forms that RedisBloom
-- uses, oddities included. A filter is a hash that holds its keys exactly. A field such as
-- reply:BF.MADD, with JSON in it, scripts that command's reply.
local redis = (function(real)
  local commands = {}

  local function setting(key, name) return tonumber(real.call('HGET', key, name)) end

  local function refusal(key)
    local kind = real.call('TYPE', key).ok
    if kind == 'none' then return {err = 'ERR not found'} end
    if kind ~= 'hash' or not setting(key, 'capacity') then
      return {err = 'WRONGTYPE Operation against a key holding the wrong kind of value'}
    end
  end

  local function layers(key)
    local all, left, capacity = {}, setting(key, 'items'), setting(key, 'capacity')
    local ratio = setting(key, 'rate') / setting(key, 'expansion')
    repeat
      local bits = -math.log(ratio) / math.log(2) ^ 2
      all[#all + 1] = {capacity = capacity, size = math.min(left, capacity), ratio = ratio,
        bytes = math.ceil(capacity * bits / 64) * 8, hashes = math.ceil(bits * math.log(2))}
      left, capacity, ratio = left - capacity, capacity * 2, ratio / 2
    until left <= 0
    return all
  end

  local function each(command, key, ...)
    local replies = {}
    for i, item in ipairs({...}) do
      replies[i] = commands[command](key, item)
      if type(replies[i]) == 'table' then break end
    end
    return replies
  end

  commands['BF.RESERVE'] = function(key, rate, capacity, option)
    assert(tonumber(rate) > 0 and tonumber(rate) < 1 and capacity:find('^[1-9]%d*$'))
    if real.call('EXISTS', key) == 1 then return refusal(key) or {err = 'ERR item exists'} end
    real.call('HSET', key, 'rate', rate, 'capacity', capacity, 'items', 0,
      'expansion', option == 'NONSCALING' and 1 or 2)
    return {ok = 'OK'}
  end

  commands['BF.ADD'] = function(key, item, extra)
    assert(item and not extra)
    if real.call('EXISTS', key) == 0 then commands['BF.RESERVE'](key, '0.01', '100') end
    if real.call('HEXISTS', key, 'item:' .. item) == 1 then return 0 end
    if setting(key, 'expansion') == 1 and setting(key, 'items') >= setting(key, 'capacity') then
      return {err = 'ERR non scaling filter is full'}
    end
    real.call('HINCRBY', key, 'items', 1)
    return real.call('HSET', key, 'item:' .. item, '')
  end

  commands['BF.EXISTS'] = function(key, item, extra)
    assert(item and not extra)
    return real.pcall('HEXISTS', key, 'item:' .. item) == 1 and 1 or 0
  end

  commands['BF.MADD'] = function(...) return each('BF.ADD', ...) end
  commands['BF.MEXISTS'] = function(...) return each('BF.EXISTS', ...) end

  commands['BF.INFO'] = function(key)
    if refusal(key) then return refusal(key) end
    local all, capacity, bytes = layers(key), 0, 0
    for _, layer in ipairs(all) do
      capacity, bytes = capacity + layer.capacity, bytes + layer.bytes
    end
    return {{ok = 'Capacity'}, capacity, {ok = 'Size'}, bytes, {ok = 'Number of filters'}, #all,
      {ok = 'Number of items inserted'}, setting(key, 'items'),
      {ok = 'Expansion rate'}, setting(key, 'expansion') == 2 and 2}
  end

  commands['BF.DEBUG'] = function(key)
    if refusal(key) then return refusal(key) end
    local lines = {'size:' .. setting(key, 'items')}
    for i, layer in ipairs(layers(key)) do
      lines[i + 1] = string.format(
        'bytes:%d bits:%d hashes:%d hashwidth:64 capacity:%d size:%d ratio:%g',
        layer.bytes, layer.bytes * 8, layer.hashes, layer.capacity, layer.size, layer.ratio)
    end
    return lines
  end

  local function try(command, key, ...)
    if not key then return real.pcall(command) end
    if not commands[command] then return real.pcall(command, key, ...) end
    local scripted = real.pcall('HGET', key, 'reply:' .. command)
    if type(scripted) == 'string' then return cjson.decode(scripted) end
    return commands[command](key, ...)
  end

  local function call(...)
    local reply = try(...)
    if type(reply) == 'table' and reply.err then error(reply) end
    return reply
  end

  return {call = call, pcall = try, error_reply = real.error_reply}
end)(redis)
